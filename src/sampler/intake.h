/*
 * The thread that serves the ring. It only queues records and, for a new file, gets hold of the
 * file before its process can end. That can wait for the process, and holds up nothing else.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct intake;

/* The handler owns @fd and @root, which are O_PATH or -1. @record is aligned to 8 bytes. */
typedef struct error *record_fn(void *context, struct cursor record, int fd, int root);
/* Called now and then while the ring is copied. It must not use the intake. */
typedef void look_fn(void *context);

/*
 * Past @max_queued bytes the ring is left to fill, and the kernel side counts the loss. Call
 * intake_free() in any case.
 */
struct error *intake_start(struct intake **started, int ring, size_t max_queued);
/* A descriptor that is readable when records are queued. */
int intake_ready(const struct intake *intake);
/* Hands over every record that the kernel has committed so far, also after the handler's error. */
struct error *intake_collect(struct intake *intake, record_fn *handle, look_fn *look,
			     void *context);
void intake_free(struct intake **freed);
