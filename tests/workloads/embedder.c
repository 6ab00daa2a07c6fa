/* embedder ARGUMENT...: a program of another name that runs Python from libpython. */
#include "burn.h"

int Py_BytesMain(int argc, char **argv);

static FRAME int host_python(int argc, char **argv)
{
	return Py_BytesMain(argc, argv);
}

FRAME int main(int argc, char **argv)
{
	return host_python(argc, argv);
}
