/* bignum SECONDS: GMP's inner loops are assembly that has no CFI and uses rbp for data. */
#include <gmp.h>

#include "burn.h"

static FRAME void calculate(double seconds)
{
	mpz_t a, b, product;

	mpz_inits(a, b, product, NULL);
	mpz_ui_pow_ui(a, 3, 20000);
	mpz_ui_pow_ui(b, 7, 9000);
	for (double until = cpu_seconds() + seconds; cpu_seconds() < until;) {
		mpz_mul(product, a, b);
		mpz_tdiv_q(product, product, b);
		mpz_gcd(product, product, b);
	}
	mpz_clears(a, b, product, NULL);
}

FRAME int main(int argc, char **argv)
{
	calculate(seconds_from(argc, argv, 1));
	return 0;
}
