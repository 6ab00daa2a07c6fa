# Perl's tests and benchmark. 5.32 stands for the versions that are not known.

TEST_PACKAGES += perl libperl-dev libcrypt-dev
BENCHMARKS += perl
RUNTIME_CHECKS += check-perls
PERL_VERSIONS ?= 5.32 5.44
CONDA_PERLS = $(PERL_VERSIONS:%=$(abspath $(BUILD))/perls/%/bin/perl)
PLAIN_PERL = $(abspath $(BUILD))/perls/plain/bin/perl

.PHONY: check-perls

$(abspath $(BUILD))/perls/%/bin/perl:
	$(call conda_create,$(@:/bin/perl=),perl=$*)

$(PLAIN_PERL):
	tests/runtimes/plain_perl.sh $(@:/bin/perl=)

check-perls: all $(CONDA_PERLS) $(PLAIN_PERL)
	PERLS="$(CONDA_PERLS) $(PLAIN_PERL)" $(PYTEST) $(PARALLEL) tests/e2e/test_perl.py
