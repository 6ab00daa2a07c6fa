/* The parts of the text summary that only a profile of waits has. */
#pragma once

#include <stdio.h>

#include "profile/answers.h"

/* Begins the first line: how much of which measure. */
void waits_spell_scale(struct buffer *line, const struct profile *profile,
		       const struct answers *answers);
void waits_spell_idle(struct buffer *line, const struct answers *answers);
/* With 0 for @rows, each list has a few. @width is 48 or more. */
struct error *waits_write_answers(FILE *out, const struct answers *answers, size_t rows,
				  size_t width);
