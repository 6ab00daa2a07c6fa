/* PHP's generated code, as far as userspace deals with it. step.h has the steps. */
#pragma once

#include "runtime/php/layout.h"
#include "runtime/runtime.h"

/* Fills in what php_enter_loop() needs, or leaves @layout->loop at 0. */
void php_describe_loop(const struct runtime_binary *binary, struct file_range loop,
		       struct php_layout *layout);
/* The hooks of struct runtime. */
bool php_attach(struct process_state *state, int memory);
enum stop php_replay_frame(struct replay *replay, const struct runtime_info *info);
