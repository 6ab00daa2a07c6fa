/* How the HTML report and the SVG speak of threads' time, which can be more than the run's. */
#pragma once

#include "profile/units.h"

/* As unit_of(), but waits have a unit too. */
const struct unit *measure_unit(const struct profile *profile);
/* What follows an amount of such time: "off the CPU". For any other profile, "". */
const char *measure_of_waits(const struct profile *profile);
