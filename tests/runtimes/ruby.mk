# What the tests of Ruby need.

TEST_PACKAGES += ruby ruby-stackprof
BENCHMARKS += ruby
RUNTIME_CHECKS += check-rubies

RUBY_VERSIONS ?= 3.1 3.2 3.3 3.4 4.0
CONDA_RUBIES = $(RUBY_VERSIONS:%=$(abspath $(BUILD))/rubies/%/bin/ruby)

.PHONY: check-rubies setup-puma

$(abspath $(BUILD))/rubies/%/bin/ruby:
	$(call conda_create,$(@:/bin/ruby=),ruby=$*)

check-rubies: all $(CONDA_RUBIES)
	RUBIES="$(CONDA_RUBIES)" $(PYTEST) $(PARALLEL) tests/e2e/test_ruby.py

setup-bench: setup-puma

setup-puma:
	$(call apt_install,puma ruby-rack)
