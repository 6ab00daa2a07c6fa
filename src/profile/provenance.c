#include "profile/provenance.h"

#include <sys/utsname.h>

#include "base/text.h"

#define MAX_COMMAND 1000 /* characters */

void provenance_note(struct profile *profile, char *const *command)
{
	autovec struct buffer text = { 0 };
	struct utsname system;

	if (*command) {
		buffer_text(&text, "command:");
		for (; *command && text.len < MAX_COMMAND; command++)
			buffer_printf(&text, strpbrk(*command, " \t\n") ? " '%.*s'" : " %.*s",
				      text_fit(*command, MAX_COMMAND), *command);
		buffer_text(&text, *command ? " ..." : "");
		profile_add_comment(profile, buffer_string(&text));
	}
	if (!uname(&system)) {
		text.len = 0;
		buffer_printf(&text, "kernel: %s %s", system.release, system.machine);
		profile_add_comment(profile, buffer_string(&text));
	}
	profile->failed |= text.failed;
}
