# Building for another architecture. Included by the Makefile.

BUILD ?= build/$(ARCH)
NATIVE_PROGRAM ?= build/stacktally

# The flags that were given are for the other architecture.
build/stacktally: FORCE
	$(MAKE) ARCH=$(HOST_ARCH) BUILD=build CC=cc CFLAGS='-O2 -g' CPPFLAGS= LDFLAGS= SYSROOT= $@

# With a CC of the user's own, the libraries are that compiler's concern.
ifeq ($(origin CC),default)
SYSROOT ?= build/sysroot-$(ARCH)
CC := $(CLANG) --target=$(subst arm64,aarch64,$(ARCH))-linux-gnu --sysroot=$(SYSROOT) \
	-fuse-ld=lld -Qunused-arguments
OBJCOPY ?= llvm-objcopy
AR := llvm-ar
CROSS_PACKAGES := lld llvm

unpack_sysroot = test -d $(SYSROOT) || INDICES=build/indices src/packaging/unpack.sh bookworm \
	$(subst x86_64,amd64,$(ARCH)) $(SYSROOT) libgcc-12-dev $(LIBRARY_PACKAGES)

.PHONY: sysroot
sysroot:
	$(unpack_sysroot)

$(SYSROOT):
	$(error $@ should hold the libraries for $(ARCH); make ARCH=$(ARCH) setup unpacks them)
endif

.DEFAULT_GOAL := all
