/* What the command line asks for. option_table.c fills this in, and the commands read it. */
#pragma once

#include "memspy/cli/times.h"
#include "memspy/daemon/settings.h"
#include "memspy/profile/selection.h"
#include "memspy/report/formats.h"
#include "memspy/report/heap.h"
#include "memspy/sample/options.h"
#include "memspy/target/core.h"

enum ms_command_bit {
    MS_FOR_DUMP = 1,
    MS_FOR_TOP = 2,
    MS_FOR_ATTACH = 4,
    MS_FOR_RUN = 8,
    MS_FOR_DOCTOR = 16,
    MS_FOR_REPORT = 32,
    MS_FOR_STATUS = 64,
    MS_FOR_STOP = 128,
    MS_FOR_HEAP = 256,
    MS_FOR_LEAK = 512,
    MS_FOR_PS = 1024,
};

struct ms_heap_options {
    const struct ms_heap_format *format;
    const char *why; /* or NULL */
    uint64_t watch;
    uint64_t pause_max;
    uint64_t memory_max;
    bool shows_strings;
};

struct ms_options {
    enum ms_command_bit command;
    pid_t pid;      /* 0 until target.c has found the process of @target */
    char *target;   /* a word or a port, or NULL; main.c frees it */
    char **program; /* for run */
    struct ms_sampling sampling;
    struct ms_core_request core; /* without a path if there is none */
    bool locals;
    bool tasks;
    bool plumbing;
    bool by_thread;
    bool by_process;
    bool debuginfod;
    uint64_t debuginfod_time;
    bool json;
    bool batch;
    bool help;
    uint16_t port;      /* 0 unless @target is one */
    const char *output; /* NULL if not given */
    const struct ms_format *format;
    bool has_view;
    enum ms_view view;
    size_t rows; /* of each list in text */

    /* For attach --daemon. */
    bool daemon;
    bool foreground;
    const char *folder; /* or NULL */
    struct ms_ring_limits ring;
    bool has_dump_after;
    uint64_t dump_after; /* 0 for never */
    struct ms_heap_threshold heap_at;
    struct ms_fleet_options fleet;

    struct ms_heap_options heap;

    /* For report. The first two are also the snapshots of heap. */
    const char *capture;
    const char *base; /* or NULL */
    struct ms_moments range;
    struct ms_moments base_range;
    enum ms_comparing comparing;
    bool has_fail_over;
    double fail_over; /* a share of the baseline's time */
    struct ms_selection selection;
};
