# What the tests of runtimes and of off-CPU time need.

TEST_PACKAGES += default-jdk-headless libpython3-dev python3-gevent
BENCHMARKS += runtime_cost java node mixed
PY_SPY ?= $(call tool,py-spy)
PYTHON_ENV += PY_SPY=$(PY_SPY)
# A "t" is the free-threaded build. 3.8 stands for the versions that are not known.
# gevent comes from PyPI, since conda-forge lacks it for the newest builds.
PYTHON_VERSIONS ?= 3.8 3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t 3.15
CONDA_PYTHONS = $(PYTHON_VERSIONS:%=$(abspath $(BUILD))/pythons/%/bin/python3)

JAVA_VERSIONS ?= 8 11 17 21 25
CONDA_JDKS = $(JAVA_VERSIONS:%=$(abspath $(BUILD))/jdks/%/bin/javac)

NODE_VERSIONS ?= 18 20 22 24 25 26
CONDA_NODES = $(NODE_VERSIONS:%=$(abspath $(BUILD))/nodes/%/bin/node)

.PHONY: setup-py-spy check-pythons check-javas check-nodes check-runtimes

define conda_create
@command -v micromamba >/dev/null || \
	{ echo "The other versions of runtimes come from conda-forge; install micromamba." >&2; exit 1; }
micromamba create -q -y -p $1 -c conda-forge $2
endef

setup-dev: setup-py-spy

setup-py-spy:
	$(call apt_install_missing,python3-venv ca-certificates)
	$(call install_tool,py-spy,$(PY_SPY))

$(abspath $(BUILD))/pythons/%/bin/python3:
	$(call conda_create,$(@:/bin/python3=),$(if $(filter %t,$*),python-freethreading=$(*:t=),python=$*))
	$(if $(filter 3.8 3.13t,$*),,$@ -m pip install -q --root-user-action=ignore gevent)

$(abspath $(BUILD))/jdks/%/bin/javac:
	$(call conda_create,$(@:/bin/javac=),openjdk=$*)

$(abspath $(BUILD))/nodes/%/bin/node:
	$(call conda_create,$(@:/bin/node=),nodejs=$*)

RUNTIME_CHECKS := check-pythons check-javas check-nodes
include $(wildcard tests/runtimes/*.mk)

check-runtimes:
	@for target in $(RUNTIME_CHECKS); do $(MAKE) $(SUBMAKE) $$target || exit; done

check-nodes: all $(CONDA_NODES)
	NODES="$(CONDA_NODES)" $(PYTEST) $(PARALLEL) tests/e2e/test_node.py

check-javas: all $(CONDA_JDKS)
	JAVACS="$(CONDA_JDKS)" $(PYTEST) $(PARALLEL) tests/e2e/test_java.py

check-pythons: all $(CONDA_PYTHONS)
	PYTHONS="$(CONDA_PYTHONS)" $(PYTEST) tests/e2e/test_python.py
