/* Names as they stand in a class file, to the way that a JVM's own perf map spells them. */
#pragma once

#include "base/buffer.h"

/*
 * "int java.lang.String.indexOf(int, int)". A generated class loses what differs from run to run.
 * False if @signature is none.
 */
must_check bool java_spell_method(struct buffer *out, const char *class, const char *name,
				  const char *signature);
/* "java/lang/String.java" */
void java_spell_file(struct buffer *out, const char *class, const char *source);
