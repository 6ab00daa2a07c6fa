/*
 * Stands in for a Perl without threads, which neither Debian nor conda-forge has. Perl's own
 * headers, told that there are none, lay out what it would have while line 7 of app.pl calls
 * Shop::sell.
 */
#include <config.h>
#undef USE_THREADS
#undef USE_ITHREADS
#undef USE_REENTRANT_API
#undef MULTIPLICITY
#include <EXTERN.h>
#include <perl.h>

const U8 PL_revision = PERL_REVISION, PL_version = PERL_VERSION;
PerlInterpreter *PL_curinterp;
PERL_SI *PL_curstackinfo;
COP *PL_curcop;

static HEK *key(const char *text)
{
	HEK *made = calloc(1, sizeof(*made) + strlen(text) + 1);

	if (!made)
		abort();
	HEK_LEN(made) = strlen(text);
	memcpy((char *)made + offsetof(HEK, hek_key), text, strlen(text));
	return made;
}

static OP *next_statement(void)
{
	return NULL;
}

__attribute__((noipa)) int Perl_runops_standard(void)
{
	while (clock() < CLOCKS_PER_SEC / 2)
		for (volatile int i = 0; i < 1000000; i++)
			;
	return 0;
}

int main(void)
{
	struct xpvhv_with_aux package = { .xhv_aux.xhv_name_u.xhvnameu_name = key("Shop") };
	HV stash = { .sv_any = (XPVHV *)&package, .sv_flags = SVt_PVHV | SVf_OOK };
	XPVGV names[] = { { .xiv_u.xivu_namehek = key("_<app.pl") },
			  { .xiv_u.xivu_namehek = key("sell"), .xnv_u.xgv_stash = &stash } };
	GV file = { .sv_any = names, .sv_flags = SVt_PVGV };
	GV glob = { .sv_any = names + 1, .sv_flags = SVt_PVGV };
	XPVCV code = { .xcv_gv_u.xcv_gv = &glob, .xcv_file = "Shop.pm" };
	CV sub = { .sv_any = &code, .sv_flags = SVt_PVCV };
	COP call = { .op_ppaddr = next_statement, .cop_line = 7, .cop_filegv = &file };
	COP inside = { .op_ppaddr = next_statement, .cop_line = 21 };
	PERL_CONTEXT context = { .cx_u.cx_blk = {
					 .blku_type = CXt_SUB,
					 .blku_oldcop = &call,
					 .blk_u.blku_sub = { (OP *)&call, -1, .cv = &sub },
				 } };
	PERL_SI stack = { .si_cxstack = &context, .si_type = PERLSI_MAIN };

	PL_curinterp = (PerlInterpreter *)&stack;
	PL_curstackinfo = &stack;
	PL_curcop = &inside;
	return Perl_runops_standard() + !PL_curcop;
}
