# make install, uninstall, dist, deb and static. docs/install.md describes them.
PREFIX ?= /usr/local

# Each is a file here, and its place under PREFIX.
DOCUMENTS := README.md CHANGELOG.md CONTRIBUTING.md COPYING $(wildcard docs/* examples/*/*)
INSTALLED := $(BUILD)/memspy:bin/memspy \
	man/memspy.1:share/man/man1/memspy.1 \
	systemd/memspy@.service:lib/systemd/system/memspy@.service \
	completions/memspy.bash:share/bash-completion/completions/memspy \
	completions/_memspy:share/zsh/site-functions/_memspy \
	completions/memspy.fish:share/fish/vendor_completions.d/memspy.fish \
	$(foreach file,$(DOCUMENTS),$(file):share/doc/memspy/$(file))
DISTRIBUTED := .ci .clang-format .clang-tidy .gitignore .npmrc CHANGELOG.md CONTRIBUTING.md COPYING \
	Makefile README.md completions docs eslint.config.mjs examples include man package-lock.json package.json packaging pyproject.toml \
	scripts src systemd tests tsconfig.json

.PHONY: install uninstall dist deb static
install: $(BUILD)/memspy
	$(Q)set -e; for pair in $(INSTALLED); do \
		if test -x "$${pair%:*}"; then mode=755; else mode=644; fi; \
		install -D -m $$mode "$${pair%:*}" "$(DESTDIR)$(PREFIX)/$${pair##*:}"; \
	done
	@echo "Installed memspy under $(DESTDIR)$(PREFIX)"

uninstall:
	$(Q)set -e; for pair in $(INSTALLED); do rm -f "$(DESTDIR)$(PREFIX)/$${pair##*:}"; done
	$(Q)test ! -d "$(DESTDIR)$(PREFIX)/share/doc/memspy" || \
		find "$(DESTDIR)$(PREFIX)/share/doc/memspy" -type d -empty -delete
	@echo "Removed memspy from $(DESTDIR)$(PREFIX)"

dist:
	@mkdir -p $(BUILD)
	$(Q)tar -czf $(BUILD)/memspy-$(VERSION).tar.gz --transform 's,^,memspy-$(VERSION)/,' --sort=name \
		--owner=0 --group=0 --numeric-owner --mode=a+rX,go-w --exclude=__pycache__ $(DISTRIBUTED)
	@echo "Made $(BUILD)/memspy-$(VERSION).tar.gz"

deb: $(BUILD)/memspy
	$(Q)rm -rf $(BUILD)/deb
	$(Q)$(MAKE) -s install DESTDIR=$(BUILD)/deb PREFIX=/usr >/dev/null
	$(Q)packaging/deb $(BUILD)/deb $(VERSION) $(BUILD)

STATIC_OBJECTS := $(filter-out $(BUILD)/src/cli/licences.o,$(OBJECTS)) $(BUILD)/packaging/static.o
# link_static OUTPUT, LICENCES
link_static = $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(LDFLAGS) -static -s -DMS_LICENCES='"$(2)"' \
	-Wl,--wrap=dlopen,--wrap=dlerror,--wrap=getpwuid_r -o $(1) src/cli/licences.c $(STATIC_OBJECTS) \
	-Wl,--start-group $(shell $(PKG_CONFIG) --static --libs $(PACKAGES)) $(OTHER_LIBRARIES) -Wl,--end-group

# The first link only shows which libraries go in.
static: $(BUILD)/memspy-static
$(BUILD)/memspy-static: $(STATIC_OBJECTS) COPYING packaging/notices
	@echo "  LD  $@"
	$(Q)$(call link_static,$@.trial,COPYING) -Wl,--trace >$@.inputs
	$(Q)packaging/notices <$@.inputs >$@.licences
	$(Q)$(call link_static,$@,$@.licences)
	$(Q)rm $@.trial $@.inputs
