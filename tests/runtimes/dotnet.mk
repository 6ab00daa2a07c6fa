# .NET is not in Debian, so its tests need conda-forge. The first version compiles the tour for all.

DOTNET_VERSIONS ?= 8 9 10
CONDA_DOTNETS = $(DOTNET_VERSIONS:%=$(abspath $(BUILD))/dotnets/%/lib/dotnet/dotnet)
RUNTIME_CHECKS += check-dotnets
BENCHMARKS += dotnet

# `make check` has the first, where setup-dev has found micromamba.
FIRST_DOTNET = $(firstword $(CONDA_DOTNETS))
PYTHON_ENV += FIRST_DOTNET=$(wildcard $(FIRST_DOTNET))

.PHONY: check-dotnets

setup-dev: $(if $(shell command -v micromamba),$(FIRST_DOTNET))

$(abspath $(BUILD))/dotnets/%/lib/dotnet/dotnet:
	$(call conda_create,$(@:/lib/dotnet/dotnet=),dotnet-sdk=$* dotnet-runtime=$*)

check-dotnets: all $(CONDA_DOTNETS)
	DOTNETS="$(CONDA_DOTNETS)" $(PYTEST) $(PARALLEL) tests/e2e/test_dotnet.py
