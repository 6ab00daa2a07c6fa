# make            builds build/stacktally and libstacktally, and installs nothing
# make help       lists the other targets

HOST_ARCH := $(subst aarch64,arm64,$(shell uname -m))
ARCH ?= $(HOST_ARCH)
override ARCH := $(subst aarch64,arm64,$(subst amd64,x86_64,$(ARCH)))
OTHER_ARCH := $(filter-out $(ARCH),x86_64 arm64)
ifneq ($(words $(OTHER_ARCH)),1)
$(error ARCH is "$(ARCH)", and stacktally runs on x86_64 and arm64; pass one of those)
endif

CLANG ?= clang
ifneq ($(ARCH),$(HOST_ARCH))
include src/packaging/cross.mk
endif
BUILD ?= build
BPFTOOL ?= $(shell command -v bpftool || echo /usr/sbin/bpftool)
CFLAGS ?= -O2 -g
OBJCOPY ?= objcopy

# One goal is built on all CPUs. Several run in the order given, as "setup demo" needs.
ifneq ($(word 2,$(MAKECMDGOALS)),)
.NOTPARALLEL:
else ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell nproc)
endif
SUBMAKE = --no-print-directory $(if $(findstring jobserver,$(MAKEFLAGS)),,-j$(shell nproc))

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes $(WERROR)
SOURCE_FLAGS := -std=gnu11 -fsigned-char -D_GNU_SOURCE -Isrc -Iinclude -isystem $(BUILD)/generated
BPF_FLAGS := -target bpf -mcpu=v3 -D__TARGET_ARCH_$(ARCH) -std=gnu11 -Ivmlinux -Ibpf -Isrc
LIBS := -lbpf -lcapstone -ldeflate -ldw -lelf -llzma -lzstd -lz -liberty -ldl -lm -pthread

SOURCES := $(filter-out src/unwind/%_$(OTHER_ARCH).c,$(wildcard src/*/*.c src/runtime/*/*.c))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
CORE_OBJECTS := $(filter-out $(BUILD)/src/cli/% $(BUILD)/src/top/% $(BUILD)/src/agent/% $(BUILD)/src/export/% $(BUILD)/src/remote/%,$(OBJECTS))
SKELETON := $(BUILD)/generated/profiler.skel.h
SYSCALL_NAMES := $(BUILD)/generated/syscall_names.h
VERSION := $(shell sed -n 's/.*STACKTALLY_VERSION "\(.*\)"/\1/p' include/stacktally.h)
SONAME := libstacktally.so.0

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean help setup demo

all: $(BUILD)/stacktally $(BUILD)/libstacktally.a $(BUILD)/libstacktally.so $(BUILD)/stacktally.pc

# Bound lazily, each forked helper would look the same symbols up again.
$(BUILD)/stacktally: $(filter-out $(BUILD)/src/api/%,$(OBJECTS))
	$(CC) $(CFLAGS) -Wl,-z,now $(LDFLAGS) -o $@ $^ $(LIBS) -lncursesw -ltinfo

# One object in which only the API is global, so that no inner name meets one of the user's.
$(BUILD)/libstacktally.a: $(CORE_OBJECTS)
	$(CC) $(CFLAGS) -nostdlib -r -o $(@:.a=.o) $^
	$(OBJCOPY) --wildcard --keep-global-symbol='stacktally_*' $(@:.a=.o)
	$(AR) rcs $@ $(@:.a=.o)

$(BUILD)/libstacktally.so: $(CORE_OBJECTS) src/api/libstacktally.map
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME) -Wl,--version-script,$(lastword $^) \
		-o $(BUILD)/$(SONAME) $(CORE_OBJECTS) $(LIBS)
	ln -sf $(SONAME) $@

pkg_config = sed -e 's|@INCLUDEDIR@|$1|; s|@LIBDIR@|$2|; s|@VERSION@|$(VERSION)|; s|@LIBS@|$(LIBS)|' \
	src/api/stacktally.pc.in

$(BUILD)/stacktally.pc: src/api/stacktally.pc.in include/stacktally.h
	@mkdir -p $(@D)
	$(call pkg_config,$(CURDIR)/include,$(abspath $(BUILD))) > $@

$(BUILD)/%.o: %.c | $(SYSROOT)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -fPIC -fno-semantic-interposition \
		-MMD -MP -c -o $@ $<

$(filter $(BUILD)/src/program/%,$(OBJECTS)): $(SKELETON)
$(BUILD)/src/probe/syscalls.o: $(SYSCALL_NAMES)
$(BUILD)/src/page/assets.o: $(wildcard src/page/*.js src/page/page.*)

# Linking through bpftool drops the DWARF and keeps the BTF.
$(BUILD)/%.bpf.o: %.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -O2 -g -fdebug-prefix-map=$(CURDIR)=. -Wall -Wextra $(WERROR) \
		-MMD -MP -MT $@ -MF $(@:.o=.d) -c -o $@.full $<
	$(BPFTOOL) gen object $@ $@.full

$(SKELETON): $(BUILD)/bpf/profiler.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name profiler_bpf > $@

# Of the macros that look like a system call, two only mark a range.
$(SYSCALL_NAMES): | $(SYSROOT)
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) -E -dM -include asm/unistd.h -x c /dev/null -o $@.macros
	sed -En '/__NR_(syscalls|arch_specific_syscall) /d; s/^#define __NR_(\w+) .*/SYSCALL(\1)/p' \
		$@.macros | LC_ALL=C sort > $@

LIBRARY_PACKAGES := libc6-dev libbpf-dev libelf-dev libdw-dev libiberty-dev libxxhash-dev \
	libdeflate-dev liblzma-dev libzstd-dev zlib1g-dev libcurl4-openssl-dev libncurses-dev libcapstone-dev libbz2-dev
BUILD_PACKAGES := gcc clang bpftool $(LIBRARY_PACKAGES) $(CROSS_PACKAGES)

# apt refuses to run beside itself, so parallel goals take turns.
apt_install = flock -o src/packaging src/packaging/apt-install.sh $(1)

setup:
	$(call apt_install,$(BUILD_PACKAGES))
	$(unpack_sysroot)

demo:
	@$(MAKE) $(SUBMAKE) -s all
	@echo "Profiling the compiler and then the program that it builds. Neither has frame pointers:"
	$(BUILD)/stacktally record -F 999 -o $(BUILD)/demo.folded -o $(BUILD)/callgrind.out.demo \
		-o $(BUILD)/demo.html -- \
		sh -c '$(CC) -O2 -g -o $(BUILD)/words tests/workloads/words.c && $(BUILD)/words 2'
	@echo "The heaviest stacks in $(BUILD)/demo.folded:"
	@awk '{ print $$NF, $$0 }' $(BUILD)/demo.folded | sort -nr | awk 'NR <= 5' | cut -d ' ' -f 2-
	@echo "Open the report in a browser: file://$(abspath $(BUILD))/demo.html"

help:
	@echo "make                     build $(BUILD)/stacktally"
	@echo "sudo make install        program, library, service and manual, under PREFIX; also uninstall"
	@echo "make deb, static, dist   packages, one file to copy to a server, a source archive"
	@echo "make ARCH=arm64          cross-build, after sudo make ARCH=arm64 setup"
	@echo "sudo make setup demo     install the build's packages, build, and write a report"
	@echo "sudo make setup-dev      install the tests' packages too"
	@echo "sudo make check          check-unit, check-fuzz and check-e2e"
	@echo "sudo make check-kernels  profile inside Debian's kernels and on arm64, under QEMU"
	@echo "sudo make check-packages install each package in a fresh root, and profile there"
	@echo "sudo make check-runtimes the versions of each runtime from conda-forge"
	@echo "sudo make check-collector  --otlp against the Collector at the path OTEL_COLLECTOR"
	@echo "sudo make fuzz           each parser for 5 minutes; check-fuzz is the brief form"
	@echo "sudo make stress         extreme loads, and 500 starts and stops"
	@echo "sudo make check-sanitized  end-to-end tests under ASan, UBSan and TSan"
	@echo "sudo make soak           20 minutes of continuous mode"
	@echo "make lint                format, lint and warnings (after setup-lint); make format mends"
	@echo "sudo make bench          measure the overhead (after setup-bench)"

clean:
	rm -rf $(BUILD)

include src/packaging/packaging.mk
include tests/tests.mk
include tests/runtimes.mk
include tests/safety.mk
include tests/packages.mk

-include $(wildcard $(BUILD)/bpf/*.d $(BUILD)/src/*/*.d $(BUILD)/src/runtime/*/*.d $(BUILD)/tests/*/*.d)
