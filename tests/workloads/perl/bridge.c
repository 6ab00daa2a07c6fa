/* An XSUB that calls its argument back. */
#include <EXTERN.h>
#include <perl.h>

#include <XSUB.h>

__attribute__((noinline)) void call_back(pTHX_ SV *sub)
{
	dSP;

	PUSHMARK(SP);
	call_sv(sub, G_VOID | G_DISCARD | G_NOARGS);
	__asm__ volatile("");
}

XS(cross)
{
	dXSARGS;

	(void)items;
	call_back(aTHX_ ST(0));
	XSRETURN_NO;
}
