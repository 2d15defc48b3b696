# make install, uninstall, dist, deb, static, wheel and image. docs/install.md describes them.
PREFIX ?= /usr/local
IMAGE ?= memspy:$(VERSION)
IMAGE_BUILDER ?= buildah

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

.PHONY: install uninstall dist deb static wheel image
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
	$(if $(CROSS),$(error a Debian package can be built only for this machine))
	$(Q)rm -rf $(BUILD)/deb
	$(Q)$(MAKE) -s install DESTDIR=$(BUILD)/deb PREFIX=/usr >/dev/null
	$(Q)packaging/deb $(BUILD)/deb $(VERSION) $(BUILD)

# These are compiled again with MS_STATIC, and licences.c as a part of the link.
STATIC_SOURCES := src/native/debuginfod.c src/net/ingest.c src/net/listener.c $(wildcard packaging/*.c)
STATIC_OBJECTS := $(STATIC_SOURCES:%.c=$(BUILD)/static/%.o) \
	$(filter-out $(patsubst %.c,$(BUILD)/%.o,$(STATIC_SOURCES) src/cli/licences.c),$(OBJECTS))

$(BUILD)/static/%.o: %.c Makefile $(MESSAGES:=.h)
	@mkdir -p $(@D)
	@echo "  CC  $< (static)"
	$(Q)$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -DMS_STATIC -Wa,-I$(BUILD)/static -MMD -MP -c -o $@ $<

$(BUILD)/static/packaging/static_terminal.o: $(BUILD)/static/terminals
$(BUILD)/static/terminals: packaging/terminals
	@mkdir -p $(@D)
	$(Q)$< >$@

static: $(BUILD)/memspy-static
$(BUILD)/memspy-static: $(STATIC_OBJECTS) COPYING $(addprefix packaging/,link-static notices lacks.txt)
	@echo "  LD  $@"
	$(Q)packaging/link-static $@ $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(LDFLAGS) $(STATIC_OBJECTS) -- \
		$(shell $(PKG_CONFIG) --static --libs $(PACKAGES)) $(OTHER_LIBRARIES)

wheel: $(BUILD)/memspy-static
	$(Q)python3 -B packaging/make_wheel.py $< $(VERSION) $(CPU)

image: $(BUILD)/memspy-static
	$(Q)packaging/image $< $(IMAGE) $(CPU) $(IMAGE_BUILDER)

-include $(STATIC_SOURCES:%.c=$(BUILD)/static/%.d)
