/* A perl with a stand-in for List::Util linked in, whose first() only runs its block. */
#include <EXTERN.h>
#include <perl.h>

#include <XSUB.h>

XS_INTERNAL(first)
{
	dXSARGS;
	dMULTICALL;
	U8 gimme = G_SCALAR;

	(void)items;
	PUSH_MULTICALL((CV *)SvRV(ST(0)));
	MULTICALL;
	POP_MULTICALL;
	XSRETURN_NO;
}

static void add_modules(pTHX)
{
	newXS("List::Util::first", first, __FILE__);
}

int main(int argc, char **argv, char **environment)
{
	PerlInterpreter *my_perl;

	PERL_SYS_INIT3(&argc, &argv, &environment);
	my_perl = perl_alloc();
	perl_construct(my_perl);
	return perl_parse(my_perl, add_modules, argc, argv, NULL) || perl_run(my_perl);
}
