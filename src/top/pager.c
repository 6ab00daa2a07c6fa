#include "top/pager.h"

bool pager_open(struct pager *pager, size_t page)
{
	size_t hot = 0;

	buffer_string(&pager->text);
	if (pager->text.failed)
		return false;
	for (char *rest = pager->text.at; rest && *rest;) {
		const char *line = strsep(&rest, "\n");

		hot = !hot && *line == '>' ? pager->lines.len : hot;
		if (!vec_push(&pager->lines, line))
			return false;
	}
	pager_scroll(pager, hot > page ? (int64_t)(hot - page / 2) : 0, page);
	return true;
}

void pager_scroll(struct pager *pager, int64_t by, size_t page)
{
	int64_t last = (int64_t)pager->lines.len - 1 - (int64_t)page;

	pager->first = MAX(MIN((int64_t)pager->first + by, last), 0);
}

void pager_close(struct pager *pager)
{
	vec_free(&pager->text);
	vec_free(&pager->lines);
	*pager = (struct pager){ 0 };
}
