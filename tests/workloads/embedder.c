/* embedder ARGUMENT...: a program of another name that runs Python from libpython. */
#include "burn.h"

int Py_BytesMain(int argc, char **argv);

#ifdef COPIED
/* A program that refers to a library's variable gets a copy of it, which the library then uses. */
extern char code_type[] __asm__("PyCode_Type"), state[] __asm__("_PyRuntime");

char refer(void);

char refer(void)
{
	return (char)(*code_type + *state);
}
#endif

static FRAME int host_python(int argc, char **argv)
{
	return Py_BytesMain(argc, argv);
}

FRAME int main(int argc, char **argv)
{
	return host_python(argc, argv);
}
