/* The command line. One table describes each option, for parsing and for help. */
#pragma once

#include "memspy/base/error.h"
#include "memspy/report/report.h"
#include "memspy/sample/options.h"

enum ms_command_bit {
    MS_FOR_DUMP = 1,
    MS_FOR_TOP = 2,
    MS_FOR_ATTACH = 4,
    MS_FOR_RUN = 8,
    MS_FOR_DOCTOR = 16,
};

struct ms_options {
    pid_t pid;
    char **program; /* for run */
    struct ms_sampling sampling;
    bool plumbing;
    bool by_thread;
    bool debuginfod;
    uint64_t debuginfod_time;
    bool json;
    bool batch;
    bool help;
    const char *output; /* NULL if not given */
    const struct ms_format *format;
};

/* @argv starts with the command's name. Fails with MS_ERR_USAGE. */
int ms_options_parse(enum ms_command_bit command, int argc, char **argv, struct ms_options *ret,
                     struct ms_error *err);
void ms_options_print_help(FILE *out, enum ms_command_bit command);

/* "30", "30s", "500ms", "5m" or "2h", in nanoseconds. False unless it is a positive time. */
bool ms_parse_duration(const char *text, uint64_t *ret);
