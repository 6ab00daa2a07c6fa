#pragma once

#include "runtime/dotnet/metadata.h"

/* Appends the method of that row much as C# declares it. False if it has no name. */
must_check bool dotnet_spell_method(struct buffer *out, const struct metadata *metadata,
				    uint32_t method);
