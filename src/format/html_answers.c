/* The page's JSON: what profile/answers.h finds in a profile of waits. */
#include <inttypes.h>

#include "base/text.h"
#include "format/html_data.h"
#include "format/measure.h"
#include "profile/answers.h"

static void put_rows(struct buffer *json, const char *key, const answer_vec *rows)
{
	autovec struct buffer clean = { 0 };

	buffer_printf(json, ",\"%s\":[", key);
	vec_each(row, rows) {
		json_next(json);
		buffer_printf(json,
			      "{\"time\":%" PRIu64 ",\"threads\":%" PRIu32 ",\"state\":\"%s\"",
			      row->weight, row->threads, state_names[row->state]);
		/* The page finds a function by its name, which must be spelt as in the view. */
		clean.len = 0;
		text_clean(&clean, row->function);
		buffer_text(json, ",\"fn\":");
		text_json(json, buffer_string(&clean));
		buffer_text(json, ",\"name\":");
		text_json(json, row->name);
		buffer_text(json, ",\"detail\":");
		text_json(json, row->detail);
		buffer_byte(json, '}');
	}
	buffer_byte(json, ']');
	json->failed |= clean.failed;
}

struct error *html_describe_answers(struct buffer *json, const struct profile *profile)
{
	scoped(answers_free) struct answers answers = { 0 };

	if (!*measure_of_waits(profile)) {
		buffer_text(json, "\"answers\":null,");
		return NULL;
	}
	TRY(answers_find(&answers, profile));
	buffer_printf(json,
		      "\"answers\":{\"total\":%" PRIu64 ",\"idle\":%" PRIu64
		      ",\"threadCount\":%" PRIu32,
		      answers.total, answers.idle, answers.thread_count);
	put_rows(json, "states", &answers.states);
	put_rows(json, "functions", &answers.functions);
	put_rows(json, "wakers", &answers.wakers);
	put_rows(json, "threads", &answers.threads);
	put_rows(json, "pools", &answers.pools);
	buffer_text(json, "},");
	return NULL;
}
