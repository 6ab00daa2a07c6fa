/*
 * Memory that is set aside and never touched. It costs no RAM, but counts against the limits that
 * make an allocation fail, so giving it back leaves room to save the work.
 */
#pragma once

struct reserve {
	void *mapped; /* or NULL */
};

/* Does nothing if it is held already, or if there is not that much. */
void reserve_hold(struct reserve *reserve);
void reserve_release(struct reserve *reserve);
