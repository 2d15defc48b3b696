/* A census as a file. docs/heap.md has the format, and the rules for changing it. */
#pragma once

#include <stdio.h>

#include "memspy/base/buffer.h"
#include "memspy/base/error.h"
#include "memspy/heap/snapshot.h"

#define MS_HEAP_SNAPSHOT_VERSION 1

bool ms_starts_like_heap_snapshot(struct ms_bytes file);
void ms_heap_snapshot_write(FILE *out, const struct ms_heap_snapshot *snapshot);
/* Errors are worded to follow the file's name. @ret is to be freed either way. */
int ms_heap_snapshot_read(struct ms_bytes file, struct ms_heap_snapshot *ret, struct ms_error *err);
/* The same from what a file holds once it is unpacked. */
int ms_heap_snapshot_decode(struct ms_bytes json, struct ms_heap_snapshot *ret,
                            struct ms_error *err);
