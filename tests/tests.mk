# Tests, lint and benchmarks. Included by the Makefile.

PYTHON ?= /usr/bin/python3
PYTHON_ENV = BUILD=$(BUILD) GPROF2DOT=$(GPROF2DOT) NODE_PATH=$(NODE_MODULES) \
	PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tests
PYTEST = $(PYTHON_ENV) $(PYTHON) -m pytest -q $(PYTEST_FLAGS)
# Most end-to-end tests wait much of their time, so more of them run at once than there are CPUs.
# Many more would starve those that count samples.
WORKERS ?= $(shell cpus=$$(nproc); echo $$((cpus < 8 ? cpus + 1 : 8)))
PARALLEL = -n $(WORKERS) --dist loadgroup
# The deadline, in seconds, of what pytest does not run.
within = timeout --foreground --verbose --kill-after 10 $1
tool = $(shell command -v $1 || echo $(abspath $(BUILD))/tools/$1/bin/$1)
RUFF ?= $(call tool,ruff)
GPROF2DOT ?= $(call tool,gprof2dot)
NODE_MODULES ?= $(abspath $(BUILD))/tools/node/node_modules
# Newer ones need a later Node.js than Debian 12 has.
PLAYWRIGHT := playwright-core@1.55.1
PRETTIER = $(BUILD)/tools/prettier/node_modules/.bin/prettier --print-width 110 --log-level warn
TIDY_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/stacktally/tidy
SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
# The unit tests and the fuzzer share these objects.
SANITIZED_BUILD = BUILD=$(BUILD)/sanitized CC=$(CLANG) CFLAGS="$(SANITIZE) -fsanitize=fuzzer-no-link"

TEST_PACKAGES := libcmocka-dev python3-pytest python3-pytest-xdist valgrind \
	redis-server nginx-light postgresql wrk openssl perl sqlite3 xz-utils \
	g++ gcc-12-multilib musl-tools lld mold llvm dwz golang-go rustc nodejs \
	libboost-context1.74.0 libgmp-dev libfuse3-dev fuse3 fuse-overlayfs squashfuse libc6-dbg libdebuginfod1 libgcrypt20 \
	libjemalloc2 libtcmalloc-minimal4 libmimalloc2.0 systemtap-sdt-dev \
	linux-perf bpftrace graphviz libdevel-nytprof-perl pkgconf python3-venv \
	prometheus systemd python3-yaml tmux openssh-server openssh-client sudo \
	man-db zsh fish git debhelper lintian debootstrap \
	chromium fonts-dejavu-core \
	qemu-system-x86 qemu-system-arm gcc-12-aarch64-linux-gnu busybox-static cpio squashfs-tools
NEWEST_CLANG = $$(apt-cache pkgnames clang- | grep -Ex 'clang-[0-9]+' | sort -V | tail -n 1)
LINT_PACKAGES := clang-format clang-tidy shellcheck eslint node-typescript

ARM64_UNWINDER := $(filter-out %x86_64.c,$(wildcard src/abi/*.h src/unwind/*.[ch]))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
BENCH_PROGRAMS := $(BUILD)/tests/bench/cfi_table $(BUILD)/tests/bench/stackid $(BUILD)/tests/bench/stackid.bpf.o \
	$(BUILD)/tests/bench/switches $(BUILD)/tests/bench/switches.bpf.o
C_FILES := $(wildcard bpf/*.c bpf/*/*.h vmlinux/*.h include/*.h src/*/*.[ch] src/runtime/*/*.[ch] \
	tests/*/*.[ch] tests/*/*.cpp)
JS_FILES := $(wildcard src/page/*.js tests/*/*.js tests/workloads/node/*.js)

.PHONY: apt-install setup-dev setup-lint setup-bench check check-unit check-e2e check-firefox check-kernels check-packages check-readme check-collector soak \
	test-programs other-builds build-unit-tests run-unit-tests run-guests timed-parts bench lint lint-format lint-scripts lint-page lint-warnings format

# For the Python programs that Debian 12 does not have.
define install_tool
@if [ -x $2 ]; then :; \
elif command -v micromamba >/dev/null; then \
	micromamba create -q -y -p $(abspath $(BUILD))/tools/$1 -c conda-forge $1; \
else $(PYTHON) -m venv $(BUILD)/tools/$1 && $(BUILD)/tools/$1/bin/pip install -q $1; fi
endef

# Spares an apt-get update where nothing is missing.
define apt_install_missing
@if dpkg-query --show -f '$${db:Status-Status}\n' $1 2>&1 | grep -qvx installed; then \
	$(MAKE) --no-print-directory apt-install PACKAGES="$1"; fi
endef

define npm_install
@command -v npm >/dev/null || $(MAKE) --no-print-directory apt-install PACKAGES=npm
@grep -qs '"version": "$(lastword $(subst @, ,$2))"' $1/node_modules/$(firstword $(subst @, ,$2))/package.json || \
	npm install --silent --no-save --ignore-scripts --prefix $1 $2
endef

apt-install:
	$(call apt_install,$(PACKAGES))

setup-dev:
	$(call apt_install,$(BUILD_PACKAGES) $(TEST_PACKAGES))
	$(call apt_install_missing,$(NEWEST_CLANG))
	$(call npm_install,$(dir $(NODE_MODULES)),$(PLAYWRIGHT))
	$(call install_tool,gprof2dot,$(GPROF2DOT))

setup-lint:
	$(call apt_install_missing,$(LINT_PACKAGES) python3-venv)
	$(call install_tool,ruff,$(RUFF))
	$(call npm_install,$(BUILD)/tools/prettier,prettier@3.3.3)

# One after the other: some end-to-end tests need the machine to themselves.
check:
	@$(MAKE) $(SUBMAKE) check-unit
	@$(MAKE) $(SUBMAKE) check-fuzz
	@$(MAKE) $(SUBMAKE) check-e2e

# What check would build, so that .ci/run can do it beside lint.
test-programs: all fuzzer other-builds
	@$(MAKE) $(SUBMAKE) -s $(SANITIZED_BUILD) build-unit-tests

check-unit:
	@$(MAKE) $(SUBMAKE) -s --keep-going --output-sync $(SANITIZED_BUILD) run-unit-tests

build-unit-tests: $(UNIT_TESTS)

run-unit-tests: $(UNIT_TESTS:%=%.run)

$(BUILD)/tests/unit/%.run: $(BUILD)/tests/unit/%
	$(call within,600) $< 2>&1

other-builds: all
	$(PYTHON_ENV) $(PYTHON) -m harness.builds

check-e2e: other-builds
	$(PYTEST) $(PARALLEL) tests/e2e

check-firefox: all
	$(call apt_install_missing,firefox-esr)
	PAGE_BROWSER=firefox-esr $(PYTEST) tests/e2e/test_page.py tests/e2e/test_page_search.py tests/e2e/test_page_heat_map.py tests/e2e/test_units.py::test_page

check-kernels: all
	@$(MAKE) $(SUBMAKE) -s ARCH=arm64 sysroot
	@$(MAKE) $(SUBMAKE) -s ARCH=arm64 BUILD=$(BUILD)/arm64 WERROR=-Werror $(BUILD)/arm64/stacktally
	@$(MAKE) $(SUBMAKE) -s $(BUILD)/tests/unit/arm64_cfi
	$(call within,600) $(BUILD)/tests/unit/arm64_cfi
	@$(MAKE) $(SUBMAKE) -s run-guests

run-guests:
	$(PYTEST) tests/kernels

# arm64's unwinder, run on this machine against arm64's libraries.
$(BUILD)/tests/unit/arm64_cfi: tests/unit/test_cfi.c src/binary/image.c \
		$(wildcard src/base/*.[ch]) $(ARM64_UNWINDER)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(SANITIZE) -D__TARGET_ARCH_arm64 \
		-DSYSROOT='"build/sysroot-arm64"' -o $@ $(filter %.c,$^) $(LIBS) -lcmocka

check-packages: all
	$(PYTEST) -m 'not slow' tests/packages

check-readme: all
	$(PYTEST) -m slow tests/packages

check-collector: all
	@test -x "$(OTEL_COLLECTOR)" || { echo "OTEL_COLLECTOR is no program; set it to the path of an OpenTelemetry Collector"; exit 1; }
	OTEL_COLLECTOR="$(abspath $(OTEL_COLLECTOR))" $(PYTEST) tests/collector

soak: all
	SOAK_SECONDS=1200 SOAK_BINARIES=5000 $(PYTEST) -s tests/e2e/test_soak.py

$(BUILD)/tests/unit/test_readers: LDFLAGS += -Wl,--wrap=runtime_of
$(BUILD)/tests/unit/test_writers: $(patsubst %,$(BUILD)/src/%.o,top/lines top/rows export/pyroscope export/parts \
	export/settings export/http)
$(BUILD)/tests/unit/test_memory: $(BUILD)/src/agent/memory.o

$(BUILD)/tests/unit/test_%: $(BUILD)/tests/unit/test_%.o $(CORE_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

$(addprefix $(BUILD)/tests/bench/,stackid switches cfi_table): %: %.o $(CORE_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

BENCHMARKS ?= sample_cost parts userspace start continuous growth probes waits chromium reports week page

setup-bench: setup-dev
	$(call apt_install,libjetty9-java puma ruby-rack iproute2 bpfcc-tools libbpf-tools linux-headers-$$(dpkg --print-architecture))
	$(call npm_install,$(BUILD)/tools/typescript,typescript@5.4.5)
	$(call npm_install,$(BUILD)/tools/express,express@4.21.2)

timed-parts:
	@$(MAKE) $(SUBMAKE) -s BUILD=$(BUILD)/parts BPF_FLAGS="$(BPF_FLAGS) -include tests/bench/parts.h" \
		$(BUILD)/parts/stacktally

bench: all $(BENCH_PROGRAMS) $(if $(filter parts,$(BENCHMARKS)),timed-parts)
	for name in $(BENCHMARKS); do $(PYTHON_ENV) $(PYTHON) tests/bench/$$name.py || exit; done

lint: lint-format lint-scripts lint-page lint-warnings \
	$(patsubst %,$(BUILD)/tidy/%.ok,$(filter %.c %.cpp,$(C_FILES)))

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-scripts:
	$(RUFF) check -q tests
	$(RUFF) format -q --check tests
	shellcheck .ci/run $(wildcard src/*/*.sh tests/*/*.sh)

# Only Debian's own Node.js looks for eslint's modules where Debian puts them.
lint-page:
	NODE_PATH=/usr/share/nodejs eslint -f unix --no-eslintrc -c src/page/eslint.json $(JS_FILES)
	$(PRETTIER) --check $(JS_FILES)
	tsc -p src/page

lint-warnings: $(SKELETON) $(SYSCALL_NAMES)
	@$(MAKE) $(SUBMAKE) -s BUILD=$(BUILD)/gcc CC=gcc CFLAGS=-O2 WERROR=-Werror all
	$(CLANG) $(SOURCE_FLAGS) $(WARNINGS) -Werror -fsyntax-only $(SOURCES)

# The analyzer explores each function up to the budget of its own shallow mode.
tidy_flags = $(if $(filter %.bpf.c,$1),$(BPF_FLAGS),$(if $(filter %.c,$1),$(SOURCE_FLAGS),-std=c++17)) \
	$(if $(filter src/unwind/%_arm64.c,$1),-D__TARGET_ARCH_arm64) \
	-Xclang -analyzer-config -Xclang max-nodes=75000

$(BUILD)/tidy/%.ok: % $(filter %.h,$(C_FILES)) .clang-tidy $(SKELETON) $(SYSCALL_NAMES)
	@mkdir -p $(@D)
	@CLANG=$(CLANG) tests/lint/tidy.sh "$(TIDY_CACHE)" $< $(call tidy_flags,$<)
	@touch $@

format:
	@clang-format -i $(C_FILES)
	$(RUFF) format -q tests
	$(if $(wildcard $(firstword $(PRETTIER))),$(PRETTIER) --write $(JS_FILES))
