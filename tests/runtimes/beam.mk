# Erlang's tests and benchmark.

TEST_PACKAGES += erlang-base erlang-dev elixir
BENCHMARKS += beam
RUNTIME_CHECKS += check-erlangs
ERLANG_VERSIONS ?= 26 27 28 29
CONDA_ERLS = $(ERLANG_VERSIONS:%=$(abspath $(BUILD))/erlangs/%/bin/erl)

.PHONY: check-erlangs

$(abspath $(BUILD))/erlangs/%/bin/erl:
	$(call conda_create,$(@:/bin/erl=),erlang=$*)

check-erlangs: all $(CONDA_ERLS)
	ERLS="$(CONDA_ERLS)" $(PYTEST) $(PARALLEL) tests/e2e/test_beam.py
