/* A NIF that takes a millisecond or so. */
#include <erl_nif.h>

__attribute__((noinline)) static void grind(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		;
}

static ERL_NIF_TERM cross(ErlNifEnv *env, int count, const ERL_NIF_TERM arguments[])
{
	(void)count, (void)arguments;
	grind();
	return enif_make_int(env, 0);
}

static ErlNifFunc functions[] = { { "cross", 0, cross, 0 } };

ERL_NIF_INIT(tour, functions, NULL, NULL, NULL, NULL)
