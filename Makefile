# `make` gives build/memspy. BUILD picks another folder, SANITIZE adds -fsanitize, V=1 shows commands.
# CROSS=aarch64 builds for that CPU, in build/aarch64.
VERSION := 0.2.0
ifdef CROSS
include packaging/cross.mk
endif
BUILD ?= build
PKG_CONFIG ?= pkg-config
PROTOC_C ?= protoc-c
CFLAGS ?= -O2 -g

PACKAGES := libunwind-ptrace libdw libelf liblzma libzstd zlib libprotobuf-c jansson ncursesw
# Only their headers are used: --listen and --push load them.
LOADED_PACKAGES := libmicrohttpd libcurl
# rust_demangle brings in rust_demangle_callback where libiberty has it, which a weak reference does not.
OTHER_LIBRARIES := -ldeflate -Wl,-u,rust_demangle -liberty -ldl -lm -lrt $(LDLIBS)
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla \
	-Wno-missing-field-initializers \
	$(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)

ALL_CPPFLAGS := -Iinclude -isystem $(BUILD)/generated -D_GNU_SOURCE -DMS_VERSION='"$(VERSION)"' \
	-include memspy/base/compat.h $(shell $(PKG_CONFIG) --cflags $(PACKAGES) $(LOADED_PACKAGES)) $(CPPFLAGS)
ALL_CFLAGS := -std=gnu11 -fsigned-char -pthread -fstack-protector-strong $(WARNINGS) $(SANITIZERS) $(CFLAGS)
ALL_LDLIBS := -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(PACKAGES)) $(OTHER_LIBRARIES)

CPU := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
SOURCES := $(filter-out src/target/arch_%,$(wildcard src/*/*.c)) $(wildcard src/target/arch_$(CPU)*.c)
MESSAGES := $(patsubst src/%.proto,$(BUILD)/generated/%.pb-c,$(wildcard src/*/*.proto))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(MESSAGES:=.o)
LIBRARY_OBJECTS := $(filter-out $(BUILD)/src/cli/main.o,$(OBJECTS))
UNIT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/unit/*.c))
FUZZ_OBJECTS := $(addprefix $(BUILD)/tests/,fuzz/decoders.o fuzz/capture.o fuzz/heap_snapshot.o \
	unit/memory.o unit/interpreter.o)

Q := $(if $(V),,@)

.DELETE_ON_ERROR:
.PHONY: all unit fuzzer bench clean cppflags
all: $(BUILD)/memspy
unit: $(BUILD)/unit-tests
fuzzer: $(BUILD)/fuzzer

$(BUILD)/memspy: $(OBJECTS)
	@echo "  LD  $@"
	$(Q)$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(ALL_LDLIBS)

$(BUILD)/unit-tests: $(UNIT_OBJECTS) $(LIBRARY_OBJECTS)
	@echo "  LD  $@"
	$(Q)$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(ALL_LDLIBS) $(shell $(PKG_CONFIG) --libs check)

$(BUILD)/fuzzer: $(FUZZ_OBJECTS) $(LIBRARY_OBJECTS)
	@echo "  LD  $@"
	$(Q)$(CC) $(ALL_CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(ALL_LDLIBS)

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: src/%.proto
	@mkdir -p $(@D)
	$(Q)$(PROTOC_C) -Isrc --c_out=$(BUILD)/generated $<

$(BUILD)/generated/%.o: $(BUILD)/generated/%.c
	$(Q)$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -c -o $@ $<

.SECONDARY: $(MESSAGES:=.c) $(MESSAGES:=.h)
$(BUILD)/src/report/markup.o: $(wildcard src/report/page/*)
$(BUILD)/src/cli/licences.o: COPYING

$(BUILD)/%.o: %.c Makefile $(MESSAGES:=.h)
	@mkdir -p $(@D)
	@echo "  CC  $<"
	$(Q)$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/floor: scripts/bench/floor.c
	@mkdir -p $(@D)
	$(Q)$(CC) $(ALL_CFLAGS) -o $@ $<

$(BUILD)/confine: tests/targets/confine.c
	@mkdir -p $(@D)
	$(Q)$(CC) $(ALL_CFLAGS) -o $@ $<

# BENCH takes arguments, such as BENCH='--rounds 3 dump'.
bench: $(BUILD)/memspy $(BUILD)/floor $(BUILD)/confine
	scripts/setup --bench
	BUILD=$(BUILD) /usr/bin/python3 -B scripts/bench/bench.py $(BENCH)

include packaging/packages.mk

clean:
	rm -rf $(BUILD)

# For tools that parse the sources as the compiler does.
cppflags: $(MESSAGES:=.h)
	@printf '%s\n' $(ALL_CPPFLAGS)

-include $(OBJECTS:.o=.d) $(UNIT_OBJECTS:.o=.d) $(FUZZ_OBJECTS:.o=.d)
