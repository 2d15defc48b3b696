/*
 * Reads and writes heap snapshots as .mheap files, for cli/ and report/heap_formats.c. docs/heap.md
 * has the format, and the rules for changing it.
 */
#pragma once

#include <stdio.h>

#include "memspy/base/buffer.h"
#include "memspy/base/error.h"
#include "memspy/heap/snapshot.h"

#define MS_HEAP_SNAPSHOT_VERSION 1

bool ms_starts_like_heap_snapshot(struct ms_bytes file);
void ms_heap_snapshot_write(FILE *out, const struct ms_heap_snapshot *snapshot);
/* Parses @file. Errors are worded to follow the file's name. Free @ret even on failure. */
int ms_heap_snapshot_read(struct ms_bytes file, struct ms_heap_snapshot *ret, struct ms_error *err);
/* Like ms_heap_snapshot_read, but from the file's uncompressed JSON. */
int ms_heap_snapshot_decode(struct ms_bytes json, struct ms_heap_snapshot *ret,
                            struct ms_error *err);
