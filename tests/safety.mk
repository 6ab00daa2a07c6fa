# Fuzzing, stress, and the end-to-end tests under sanitizers.

TEST_PACKAGES += libclang-rt-dev

.PHONY: fuzz check-fuzz fuzzer fuzz-programs stress check-sanitized check-asan check-tsan sanitized-program

FUZZ_TARGETS ?= cfi gopclntab code walk elf perf_data perf_script folded bpftrace cpuprofile \
	pprof answer wire perf_map jitdump dotnet jvm v8 function kallsyms config mangled go_lines \
	beam index services points points_answer arm64_cfi arm64_code arm64_walk
FUZZ_SECONDS ?= 300
FUZZ_RUNS ?= 1000
FUZZ := $(BUILD)/sanitized/tests/fuzz
FUZZ_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/fuzz/*.c)) \
	$(filter-out $(BUILD)/src/cli/main.o $(BUILD)/src/binary/worker.o,$(OBJECTS))

$(BUILD)/tests/fuzz/fuzzer: $(FUZZ_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -fsanitize=fuzzer -Wl,--wrap=elf_begin -o $@ $^ $(LIBS) \
		-lncursesw -ltinfo

$(BUILD)/tests/fuzz/fuzzer_arm64: tests/fuzz/main.c tests/fuzz/unwind.c $(ARM64_UNWINDER) \
		$(filter $(BUILD)/src/base/%,$(OBJECTS))
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CFLAGS) $(LDFLAGS) -fsanitize=fuzzer -D__TARGET_ARCH_arm64 \
		-o $@ $(filter %.c %.o,$^) $(LIBS)

$(FUZZ)/seeds: tests/fuzz/seeds.py | $(BUILD)/stacktally
	rm -rf $@ $@.new
	$(PYTHON_ENV) $(call within,600) $(PYTHON) $< $@.new
	mv $@.new $@

fuzzer: $(FUZZ)/seeds fuzz-programs

fuzz-programs:
	@$(MAKE) $(SUBMAKE) -s $(SANITIZED_BUILD) $(FUZZ)/fuzzer $(FUZZ)/fuzzer_arm64

fuzz: fuzzer
	@status=0; for target in $(FUZZ_TARGETS); do \
		tests/fuzz/run.sh $(FUZZ) $$target $(FUZZ)/corpus/$$target \
			-max_total_time=$(FUZZ_SECONDS) || status=1; \
	done; exit $$status

check-fuzz: $(FUZZ_TARGETS:%=check-fuzz-%)

check-fuzz-%: fuzzer
	@rm -rf $(FUZZ)/brief/$*
	@tests/fuzz/run.sh $(FUZZ) $* $(FUZZ)/brief/$* -seed=1 -reload=0 -runs=$(FUZZ_RUNS)

stress: all
	$(PYTEST) tests/stress

asan_FLAGS := $(SANITIZE)
tsan_FLAGS := -O1 -g -fsanitize=thread
# That test bounds resident memory, of which ASan takes more than the product.
asan_TESTS := tests/e2e --deselect e2e/test_continuous.py::test_large_dump_is_not_held_in_memory
tsan_TESTS := $(addprefix tests/e2e/test_,counts.py off_cpu.py perf_data.py push.py targets.py)

check-sanitized:
	@$(MAKE) $(SUBMAKE) check-asan
	@$(MAKE) $(SUBMAKE) check-tsan

# The parsers write their reports as nobody.
check-asan check-tsan: check-%: all
	@$(MAKE) $(SUBMAKE) -s BUILD=$(BUILD)/$* CC=$(CLANG) CFLAGS="$($*_FLAGS)" sanitized-program
	rm -rf $(BUILD)/$*/reports && mkdir -m 1777 $(BUILD)/$*/reports
	STACKTALLY=$(abspath $(BUILD))/$*/stacktally $(PYTEST) tests/sanitized $($*_TESTS)

ifeq ($(MAKECMDGOALS),sanitized-program)
sanitized-program: $(BUILD)/stacktally
$(BUILD)/stacktally: $(BUILD)/tests/sanitized/options.o
$(BUILD)/tests/sanitized/options.o: CPPFLAGS += -DREPORTS='"$(abspath $(BUILD))/reports"'
endif
