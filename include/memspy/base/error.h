/*
 * Error reporting for every folder. A function that can fail returns -1 and fills in the caller's
 * ms_error.
 */
#pragma once

#include "memspy/base/alloc.h"

enum ms_error_kind {
    MS_ERR_SYSTEM,
    MS_ERR_USAGE,
    MS_ERR_NO_ROOM,     /* a disk is full */
    MS_ERR_SHORTAGE,    /* memspy itself is out of descriptors or memory */
    MS_ERR_GONE,        /* the process or thread has ended */
    MS_ERR_DENIED,      /* the kernel refuses access */
    MS_ERR_NOT_PYTHON,  /* no interpreter is mapped */
    MS_ERR_NOT_RUNNING, /* an interpreter is mapped, but has not started or has shut down */
    MS_ERR_UNSUPPORTED, /* a version or layout that memspy does not know */
    MS_ERR_BAD_FILE,    /* not a capture, or one that cannot answer */
    MS_ERR_DAMAGED,
    MS_ERR_TORN, /* target memory was unmapped or inconsistent when it was read */
};

struct ms_error {
    enum ms_error_kind kind;
    char text[768];
};

/* Fills in @err. It does not allocate, because failed reads are routine. */
void ms_error_set(struct ms_error *err, enum ms_error_kind kind, const char *format, ...)
    MS_PRINTF(3, 4);

/* Fills in @err and evaluates to -1. */
#define ms_fail(err, kind, ...) (ms_error_set(err, kind, __VA_ARGS__), -1)
