/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The steps of runtime/php/step.h, for the generated code in a PHP process. */
#pragma once

#include "core/process.h"
#include "runtime/php/step.h"

#define PHP_FOREIGN_CODE RUNTIME_STEP(RUNTIME_JIT, RUNTIME_FRAME)

enum php_step {
	PHP_OPCACHE_CODE = RUNTIME_STEP(RUNTIME_PHP, RUNTIME_OWN),
	PHP_REGEX_CODE,
	PHP_FRAME,
	PHP_ADD_FRAME,
	PHP_SEND_FUNCTION,
	PHP_DELEGATOR,
};

INLINE const struct php_layout *php_layout_of(const struct runtime_scratch *runtime)
{
	return (const void *)runtime->info.layout;
}

/* A regular expression comes first: its frame may hold a stale return address of the loop. */
GLOBAL php_step_generated(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PHP);
	struct scratch *scratch = get_scratch();

	if (!runtime || !scratch)
		return STEP_DONE;
	runtime->walker[0] = php_find_regex_caller(&scratch->walk);
	return runtime->walker[0] ? PHP_REGEX_CODE : PHP_OPCACHE_CODE;
}

GLOBAL php_step_regex(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PHP);
	struct scratch *scratch = get_scratch();

	if (!runtime || !scratch)
		return STEP_DONE;
	return php_leave_regex(&scratch->walk, runtime->walker[0]) ? after_frame(scratch, WALK_ON) :
								     PHP_FOREIGN_CODE;
}

GLOBAL php_step_opcache(void)
{
	struct runtime_scratch *runtime = get_runtime_for(RUNTIME_PHP);
	struct scratch *scratch = get_scratch();

	if (!runtime || !scratch)
		return STEP_DONE;
	return php_enter_loop(&scratch->walk, php_layout_of(runtime)) ?
		       after_frame(scratch, WALK_ON) :
		       PHP_FOREIGN_CODE;
}
