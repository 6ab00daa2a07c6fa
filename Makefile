# make            builds build/stacktally and installs nothing
# make help       lists the other targets

BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(shell command -v bpftool || echo /usr/sbin/bpftool)
CFLAGS ?= -O2 -g
ifeq ($(filter -j%,$(MAKEFLAGS)),)
MAKEFLAGS += -j$(shell nproc)
endif

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes $(WERROR)
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -Isrc -Ibpf -Iinclude -isystem $(BUILD)/generated
BPF_FLAGS := -target bpf -mcpu=v3 -std=gnu11 -Ivmlinux -Ibpf -Isrc
LIBS := -lbpf -ldw -lelf -llzma -lzstd -lz -liberty -ldl -pthread

SOURCES := $(wildcard src/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
CORE_OBJECTS := $(filter-out $(BUILD)/src/cli/%,$(OBJECTS))
SKELETON := $(BUILD)/generated/profiler.skel.h

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean help

all: $(BUILD)/stacktally

$(BUILD)/stacktally: $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/src/sampler/program.o: $(SKELETON)

# Linking through bpftool drops the DWARF and keeps the BTF.
$(BUILD)/%.bpf.o: %.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -O2 -g -fdebug-prefix-map=$(CURDIR)=. -Wall -Wextra $(WERROR) \
		-MMD -MP -MT $@ -MF $(@:.o=.d) -c -o $@.full $<
	$(BPFTOOL) gen object $@ $@.full

$(SKELETON): $(BUILD)/bpf/profiler.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name profiler_bpf > $@

clean:
	rm -rf $(BUILD)

-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d)
