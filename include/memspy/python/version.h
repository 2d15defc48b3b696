/*
 * Finds the version of a loaded CPython from whichever evidence its release offers. For runtime.c.
 */
#pragma once

#include "memspy/python/layout.h"
#include "memspy/target/image.h"

#define MS_OFFSETS_COOKIE "xdebugpy"

/* Reads it from _Py_DebugOffsets, which 3.13 and later put at the start of the runtime. */
bool ms_version_published(struct ms_reader *reader, uint64_t runtime, struct ms_version *ret);
/* Finds it in the text of sys.version, which start-up leaves in the image's writable @data. */
bool ms_version_in_data(const char *data, size_t size, struct ms_version *ret);
