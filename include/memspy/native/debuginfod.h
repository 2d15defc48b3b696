/*
 * Fetches debug files from the servers in DEBUGINFOD_URLS, for debug_file.c. The client runs as a
 * child process, so that a deadline holds whatever the network does.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "memspy/base/error.h"

enum ms_fetch_event {
    MS_FETCH_STARTED,
    MS_FETCH_WAITING,
    MS_FETCH_ENDED,
    MS_FETCH_TIMED_OUT,
};

struct ms_debuginfod {
    uint64_t time_left; /* for all lookups together */
    /* Told how the lookup for the binary at @path goes. Returns false to give up on all of them. */
    bool (*watch)(void *context, enum ms_fetch_event event, const char *path);
    void *context;
};

/* Fails if there is no server to ask, or no client to ask with. */
int ms_debuginfod_check(struct ms_error *err);
/* Where the client has stored the debug file, or NULL. The caller frees it. */
char *ms_debuginfod_fetch(struct ms_debuginfod *debuginfod, const char *build_id, const char *path);
