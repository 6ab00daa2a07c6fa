/* An XSUB that calls its last argument back, and one that calls it as a method of its first. */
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

	call_back(aTHX_ ST(items - 1));
	XSRETURN_NO;
}

XS(relay)
{
	dXSARGS;

	(void)items;
	PUSHMARK(MARK);
	call_method("cross", G_VOID | G_DISCARD);
	XSRETURN_NO;
}
