/* Lines of text that top shows in place of its table. */
#pragma once

#include "base/buffer.h"

/* All zeroes shows nothing. */
struct pager {
	struct buffer text;
	string_vec lines; /* within @text */
	size_t first;	  /* the topmost of those after the title */
};

/* Splits @text, and scrolls so that the first line marked with > is among the @page shown. */
must_check bool pager_open(struct pager *pager, size_t page);
void pager_scroll(struct pager *pager, int64_t by, size_t page);
void pager_close(struct pager *pager);
