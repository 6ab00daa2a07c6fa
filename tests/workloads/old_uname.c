/* Preloaded, makes a program believe that it runs on Debian's build of Linux 6.1.27. */
#include <sys/utsname.h>

int uname(struct utsname *name)
{
	*name = (struct utsname){ .release = "6.1.0-9-amd64",
				  .version =
					  "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)" };
	return 0;
}
