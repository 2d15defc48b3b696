# Builds for aarch64 on x86-64, against Debian's arm64 packages. scripts/setup --platforms installs the compiler.
ifneq ($(CROSS),aarch64)
$(error CROSS can only be aarch64; leave it out to build for this machine)
endif
ifeq ($(shell command -v aarch64-linux-gnu-gcc),)
$(error there is no aarch64-linux-gnu-gcc; run scripts/setup --platforms)
endif

export SYSROOT := $(shell scripts/platforms/guest-root arm64 libssl-dev libnghttp2-dev libbrotli-dev)
ifeq ($(SYSROOT),)
$(error cannot unpack Debian's arm64 packages)
endif
SYSROOT_LIBRARIES := $(SYSROOT)/usr/lib/aarch64-linux-gnu

BUILD ?= build/aarch64
# Without -B, the compiler prefers its own copy of glibc, which gets no security updates.
CC := aarch64-linux-gnu-gcc --sysroot=$(SYSROOT) -B$(SYSROOT_LIBRARIES)
PKG_CONFIG := PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) PKG_CONFIG_LIBDIR=$(SYSROOT_LIBRARIES)/pkgconfig pkg-config
