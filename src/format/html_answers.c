/* The page's JSON: what profile/answers.h finds in a sample of waits. src/page/waits.js sums it. */
#include "base/text.h"
#include "format/html_data.h"

static void put_name(struct buffer *json, const char *name)
{
	autovec struct buffer clean = { 0 };

	/* The page finds a function by its name, which must be spelt as in the view. */
	text_clean(&clean, name);
	buffer_byte(json, ',');
	text_json(json, buffer_string(&clean));
	json->failed |= clean.failed;
}

void html_describe_finding(struct buffer *json, const struct finding *finding)
{
	if (!finding->function)
		return;
	put_name(json, finding->function);
	put_name(json, finding->waker);
	put_name(json, finding->waker_function);
	put_name(json, finding->idle ? "idle" : "");
}
