# Installing and packaging. Included by the Makefile.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
SYSCONFDIR ?= /etc
SHARE = $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
RELEASE = stacktally-$(VERSION)

.PHONY: install uninstall dist deb static

# The program prints its own man pages and completions, so a cross-build also needs a native one.
NATIVE_PROGRAM ?= $(BUILD)/stacktally
MAN_PAGES := stacktally $(addprefix stacktally-,$(shell sed -n 's/^\t{ "\([a-z]*\)",.*/\1/p' src/cli/commands.c))

$(BUILD)/man/%.1: $(NATIVE_PROGRAM)
	@mkdir -p $(@D)
	$< manual $(word 2,$(subst -, ,$*)) > $@

$(BUILD)/completion.%: $(NATIVE_PROGRAM)
	$< completion $* > $@

$(BUILD)/installed/%: src/packaging/% FORCE
	@mkdir -p $(@D)
	sed 's|@BINDIR@|$(PREFIX)/bin|; s|@SYSCONFDIR@|$(SYSCONFDIR)|' $< > $@

$(BUILD)/installed/stacktally.pc: src/api/stacktally.pc.in FORCE
	@mkdir -p $(@D)
	$(call pkg_config,$(PREFIX)/include,$(LIBDIR)) > $@

.PHONY: FORCE
FORCE:

# Each is SOURCE:DESTINATION, so that install and uninstall cannot drift apart.
PROGRAM_FILES = $(BUILD)/stacktally:$(PREFIX)/bin/stacktally
DATA_FILES = include/stacktally.h:$(PREFIX)/include/stacktally.h \
	$(BUILD)/libstacktally.a:$(LIBDIR)/libstacktally.a \
	$(BUILD)/$(SONAME):$(LIBDIR)/$(SONAME) \
	$(BUILD)/installed/stacktally.pc:$(LIBDIR)/pkgconfig/stacktally.pc \
	$(BUILD)/installed/stacktally.service:$(UNITDIR)/stacktally.service \
	src/packaging/stacktally.sysusers:$(PREFIX)/lib/sysusers.d/stacktally.conf \
	$(BUILD)/completion.bash:$(SHARE)/bash-completion/completions/stacktally \
	$(BUILD)/completion.zsh:$(or $(ZSHDIR),$(SHARE)/zsh/site-functions)/_stacktally \
	$(BUILD)/completion.fish:$(SHARE)/fish/vendor_completions.d/stacktally.fish \
	$(foreach page,$(MAN_PAGES),$(BUILD)/man/$(page).1:$(SHARE)/man/man1/$(page).1) \
	$(foreach page,README.md $(wildcard docs/*),$(page):$(SHARE)/doc/stacktally/$(page))
source_of = $(firstword $(subst :, ,$1))
place_of = "$(DESTDIR)$(lastword $(subst :, ,$1))"

define install_file
install -D -m $1 $(call source_of,$2) $(call place_of,$2)

endef

$(BUILD)/$(SONAME): $(BUILD)/libstacktally.so ;

# The config file becomes the user's: it is neither replaced nor removed.
install: $(foreach file,$(PROGRAM_FILES) $(DATA_FILES),$(call source_of,$(file)))
	$(foreach file,$(PROGRAM_FILES),$(call install_file,755,$(file)))
	$(foreach file,$(DATA_FILES),$(call install_file,644,$(file)))
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libstacktally.so"
	test -e "$(DESTDIR)$(SYSCONFDIR)/stacktally.conf" || \
		install -D -m 644 src/packaging/stacktally.conf "$(DESTDIR)$(SYSCONFDIR)/stacktally.conf"

uninstall:
	rm -f $(foreach file,$(PROGRAM_FILES) $(DATA_FILES),$(call place_of,$(file))) \
		"$(DESTDIR)$(LIBDIR)/libstacktally.so"
	for folder in stacktally/docs stacktally; do \
		if [ -d "$(DESTDIR)$(SHARE)/doc/$$folder" ]; then rmdir "$(DESTDIR)$(SHARE)/doc/$$folder"; fi; done

# The same bytes for the same source, given the same SOURCE_DATE_EPOCH.
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || stat -c %Y Makefile)
DIST_FILES := .ci .clang-format .clang-tidy .gitignore LICENSE Makefile README.md bpf docs include src tests vmlinux

dist:
	@mkdir -p $(BUILD)
	tar --create --sort=name --owner=0 --group=0 --numeric-owner --mode=u+w,go=rX \
		--mtime=@$(SOURCE_DATE_EPOCH) --exclude=__pycache__ --exclude='.*_cache' \
		--transform='s|^|$(RELEASE)/|S' --use-compress-program='gzip -n' \
		--file $(BUILD)/$(RELEASE).tar.gz $(wildcard $(DIST_FILES) .ruff.toml ruff.toml)

DEB_MAINTAINER ?= $(or $(DEBFULLNAME),The stacktally authors) <$(or $(DEBEMAIL),stacktally@example.org)>
DEB_TREE = $(BUILD)/deb/$(RELEASE)

deb: dist
	$(if $(filter-out $(HOST_ARCH),$(ARCH)),$(error make deb does not cross-build; run it on $(ARCH)))
	rm -rf $(BUILD)/deb && mkdir $(BUILD)/deb
	tar -xf $(BUILD)/$(RELEASE).tar.gz -C $(BUILD)/deb
	cp -r src/packaging/debian $(DEB_TREE)
	sed -i 's|@MAINTAINER@|$(DEB_MAINTAINER)|; s|@VERSION@|$(VERSION)|; s|@DATE@|$(shell date -uRd @$(SOURCE_DATE_EPOCH))|' \
		$(DEB_TREE)/debian/control $(DEB_TREE)/debian/changelog
	sed '1,/^Redistribution/{/^Redistribution/!d}; s/^$$/./; s/^/ /' LICENSE >> $(DEB_TREE)/debian/copyright
	cd $(DEB_TREE) && env -u MAKEFLAGS -u MAKELEVEL -u BUILD dpkg-buildpackage --build=binary --no-sign
	cp $(BUILD)/deb/*.deb $(BUILD)

# Only the sources that ask whether the build is static are compiled again.
STATIC_OBJECTS := $(patsubst %.c,%.o,$(shell grep -l STATIC_BUILD $(SOURCES)))

$(BUILD)/static/%.o: %.c $(BUILD)/%.o
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -DSTATIC_BUILD -c -o $@ $<

# The linker warns of dlopen and getpwnam, which the libraries name and this build never calls.
$(BUILD)/static/stacktally: $(STATIC_OBJECTS:%=$(BUILD)/static/%) \
		$(filter-out $(BUILD)/src/api/% $(STATIC_OBJECTS:%=$(BUILD)/%),$(OBJECTS))
	$(CC) $(CFLAGS) $(LDFLAGS) -static -o $@ $^ $(LIBS) -lbz2 -lncursesw -ltinfo

static: $(BUILD)/static/stacktally
	$(OBJCOPY) --strip-debug $(BUILD)/static/stacktally $(BUILD)/stacktally-static
	CC="$(CC)" SYSROOT="$(SYSROOT)" src/packaging/notices.sh $(VERSION) > $(BUILD)/stacktally-static.NOTICES
