/* Linked into a program, these symbols make it look like a CPython that does not exist yet. */
const unsigned long Py_Version = 0x036300f0;
char runtime[4096] __asm__("_PyRuntime") = "xdebugpy", code_type[512] __asm__("PyCode_Type");

void evaluate(void) __asm__("_PyEval_EvalFrameDefault");

void evaluate(void)
{
}
