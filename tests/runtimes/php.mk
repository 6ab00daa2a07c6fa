# What the tests and the benchmark of PHP need.

TEST_PACKAGES += php-cli php-fpm php-xml php-excimer libapache2-mod-php apache2-bin
BENCHMARKS += php
# 7.3 stands for the versions that are not known. conda-forge has no 8.2 to 8.4.
PHP_VERSIONS ?= 7.3 7.4 8.0 8.1 8.5
CONDA_PHPS = $(PHP_VERSIONS:%=$(abspath $(BUILD))/phps/%/bin/php)
TRIXIE_PHP = $(abspath $(BUILD))/phps/trixie/php
RUNTIME_CHECKS += check-phps

.PHONY: check-phps setup-mediawiki

setup-bench: setup-mediawiki

setup-mediawiki:
	$(call apt_install,mediawiki php-sqlite3)

$(abspath $(BUILD))/phps/%/bin/php:
	$(call conda_create,$(@:/bin/php=),php=$*)

# 8.4 is Debian 13's, which runs with that release's own loader and libraries.
$(TRIXIE_PHP):
	rm -rf $(@D)
	INDICES=$(BUILD)/indices src/packaging/unpack.sh trixie $$(dpkg --print-architecture) $(@D) \
		php8.4-cli php8.4-opcache
	printf '#!/bin/sh\nexec %s --library-path %s %s -d extension_dir=%s "$$@"\n' \
		$(@D)/usr/lib/*/ld-linux-*.so.? $(@D)/usr/lib/*-linux-gnu $(@D)/usr/bin/php8.4 \
		$(@D)/usr/lib/php/2*/ >$@
	chmod +x $@

check-phps: all $(CONDA_PHPS) $(TRIXIE_PHP)
	PHPS="$(CONDA_PHPS) $(TRIXIE_PHP)" $(PYTEST) $(PARALLEL) tests/e2e/test_php.py
