#include "memspy/cli/options.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <string.h>

#include "memspy/base/clock.h"

#define DEFAULT_RATE 100
#define DEFAULT_DEBUGINFOD_TIME (20 * MS_SECOND)
#define HELP_NAME_WIDTH 16
#define RATE_MIN 0.01
#define RATE_MAX 100000.0
#define DURATION_MAX (10.0 * 365 * 24 * 3600 * MS_SECOND)

#define FOR_RECORDING (MS_FOR_ATTACH | MS_FOR_RUN)
#define FOR_SAMPLING (MS_FOR_TOP | FOR_RECORDING)
#define FOR_STACKS (MS_FOR_DUMP | FOR_SAMPLING)
#define FOR_ALL (FOR_STACKS | MS_FOR_DOCTOR)

enum {
    MODE = UCHAR_MAX + 1,
    NATIVE_ALL,
    NONBLOCKING,
    DEBUGINFOD,
    DEBUGINFOD_TIMEOUT,
    JSON,
    BATCH
};

static const struct option_row {
    int key; /* the short form, where there is one */
    unsigned commands;
    const char *name;
    const char *value;
    const char *help;
} rows[] = {
    {'p', FOR_ALL & ~MS_FOR_RUN, "pid", "PID", "another way to give the process"},
    {'r', FOR_SAMPLING, "rate", "HZ", "samples a second (100)"},
    {'d', FOR_SAMPLING, "duration", "TIME", "stop after 30, 30s, 500ms, 5m or 2h (no limit)"},
    {MODE, FOR_SAMPLING, "mode", "MODE", "which threads count: cpu (default), wall or gil"},
    {'n', FOR_STACKS, "native", NULL, "show C, C++ and Rust frames too"},
    {NATIVE_ALL, FOR_STACKS, "native-all", NULL, "the same, with the interpreter's call plumbing"},
    {DEBUGINFOD, FOR_STACKS, "debuginfod", NULL, "ask DEBUGINFOD_URLS for missing debug files"},
    {DEBUGINFOD_TIMEOUT, FOR_STACKS, "debuginfod-timeout", "TIME",
     "for all those lookups together (20s)"},
    {'t', FOR_SAMPLING, "threads", NULL, "keep threads apart"},
    {NONBLOCKING, FOR_STACKS, "nonblocking", NULL,
     "never stop the target; Python frames only, less exact"},
    {'o', FOR_RECORDING, "output", "FILE",
     "write FILE (.folded or .txt), or - for standard output"},
    {'f', FOR_RECORDING, "format", "FORMAT", "collapsed or text (by the extension of FILE)"},
    {JSON, MS_FOR_DUMP, "json", NULL, "print JSON"},
    {BATCH, MS_FOR_TOP, "batch", NULL, "print the table every second, for a pipe"},
    {'h', FOR_ALL, "help", NULL, "show this help"},
};

void ms_options_print_help(FILE *out, enum ms_command_bit command)
{
    for (const struct option_row *row = rows; row < rows + MS_COUNT(rows); row++) {
        if (!(row->commands & command))
            continue;
        ms_autofree char *name = ms_format("--%s %s", row->name, row->value ?: "");
        if (row->key <= UCHAR_MAX)
            fprintf(out, "  -%c, %-*s %s\n", row->key, HELP_NAME_WIDTH, name, row->help);
        else if (strlen(name) <= HELP_NAME_WIDTH)
            fprintf(out, "      %-*s %s\n", HELP_NAME_WIDTH, name, row->help);
        else
            fprintf(out, "      %s\n      %*s %s\n", name, HELP_NAME_WIDTH, "", row->help);
    }
}

/* A plain decimal number, and what follows it. strtod alone would take "inf", "0x1" and "1e3". */
static const char *take_decimal(const char *text, double *ret)
{
    char *end;
    *ret = strtod(text, &end);
    return end > text && end == text + strspn(text, "0123456789.") ? end : NULL;
}

bool ms_parse_duration(const char *text, uint64_t *ret)
{
    static const struct {
        const char *suffix;
        uint64_t length;
    } units[] = {{"", MS_SECOND},
                 {"ms", MS_MILLISECOND},
                 {"s", MS_SECOND},
                 {"m", 60 * MS_SECOND},
                 {"h", 3600 * MS_SECOND}};
    double count;
    const char *suffix = take_decimal(text, &count);
    for (size_t i = 0; suffix && i < MS_COUNT(units); i++) {
        double length = count * (double)units[i].length;
        if (strcmp(suffix, units[i].suffix) == 0 && length >= 1 && length <= DURATION_MAX) {
            *ret = (uint64_t)(length + 0.5);
            return true;
        }
    }
    return false;
}

static int set_time(uint64_t *time, const char *option, const char *text, struct ms_error *err)
{
    if (!ms_parse_duration(text, time))
        return ms_fail(err, MS_ERR_USAGE,
                       "%s takes a time such as 30, 30s, 500ms, 5m or 2h, not '%s'", option, text);
    return 0;
}

static int set_rate(struct ms_options *options, const char *text, struct ms_error *err)
{
    double rate;
    const char *rest = take_decimal(text, &rate);
    if (!rest || *rest || rate < RATE_MIN || rate > RATE_MAX)
        return ms_fail(err, MS_ERR_USAGE, "--rate takes a number from %g to %g, not '%s'", RATE_MIN,
                       RATE_MAX, text);
    options->sampling.period = (uint64_t)(MS_SECOND / rate);
    return 0;
}

static int set_mode(struct ms_options *options, const char *text, struct ms_error *err)
{
    for (enum ms_mode mode = MS_MODE_CPU; mode <= MS_MODE_GIL; mode++) {
        if (strcmp(text, ms_mode_name(mode)) == 0) {
            options->sampling.mode = mode;
            return 0;
        }
    }
    return ms_fail(err, MS_ERR_USAGE, "--mode takes cpu, wall or gil, not '%s'", text);
}

static int set_pid(struct ms_options *options, const char *text, struct ms_error *err)
{
    char *end;
    long pid = strtol(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end || pid <= 0 || pid > INT_MAX)
        return ms_fail(err, MS_ERR_USAGE, "'%s' is not a process id", text);
    if (options->pid && options->pid != pid)
        return ms_fail(err, MS_ERR_USAGE, "two process ids were given, %d and %ld", options->pid,
                       pid);
    options->pid = (pid_t)pid;
    return 0;
}

static int apply(struct ms_options *options, int key, const char *value, struct ms_error *err)
{
    switch (key) {
    case 'p':
        return set_pid(options, value, err);
    case 'r':
        return set_rate(options, value, err);
    case MODE:
        return set_mode(options, value, err);
    case 'd':
        return set_time(&options->sampling.duration, "--duration", value, err);
    case DEBUGINFOD_TIMEOUT:
        return set_time(&options->debuginfod_time, "--debuginfod-timeout", value, err);
    case 'f':
        options->format = ms_format_named(value);
        if (!options->format)
            return ms_fail(err, MS_ERR_USAGE, "--format takes collapsed or text, not '%s'", value);
        return 0;
    case 'o':
        options->output = value;
        return *value ? 0 : ms_fail(err, MS_ERR_USAGE, "--output takes a file name, or -");
    default:
        options->sampling.native |= key == 'n' || key == NATIVE_ALL;
        options->plumbing |= key == NATIVE_ALL;
        options->by_thread |= key == 't';
        options->sampling.nonblocking |= key == NONBLOCKING;
        options->debuginfod |= key == DEBUGINFOD;
        options->json |= key == JSON;
        options->batch |= key == BATCH;
        options->help |= key == 'h';
        return 0;
    }
}

static const struct option_row *row_with_key(int key)
{
    for (size_t i = 0; i < MS_COUNT(rows); i++) {
        if (rows[i].key == key)
            return &rows[i];
    }
    return NULL;
}

static int explain_bad_option(int result, const char *word, struct ms_error *err)
{
    const struct option_row *row = row_with_key(optopt);
    if (row)
        return ms_fail(err, MS_ERR_USAGE, "--%s %s", row->name,
                       result == ':' ? "needs a value" : "takes no value");
    if (optopt)
        return ms_fail(err, MS_ERR_USAGE, "unknown option -%c", optopt);
    return ms_fail(err, MS_ERR_USAGE, "unknown option %s", word);
}

/* An abbreviation that works today would break scripts when a later option shares its start. */
static bool is_abbreviated(const char *word, const struct option_row *row)
{
    return strcspn(word + 2, "=") != strlen(row->name);
}

static int read_options(enum ms_command_bit command, int argc, char **argv,
                        struct ms_options *options, struct ms_error *err)
{
    /* "+" leaves a program's own options alone; "-" hands over a process id in its turn. */
    char letters[2 * MS_COUNT(rows) + 3] = {command == MS_FOR_RUN ? '+' : '-', ':'};
    struct option names[MS_COUNT(rows) + 1] = {0};
    for (size_t i = 0, end = 2; i < MS_COUNT(rows); i++) {
        names[i] = (struct option){rows[i].name, rows[i].value ? required_argument : no_argument,
                                   NULL, rows[i].key};
        if (rows[i].key <= UCHAR_MAX)
            letters[end++] = (char)rows[i].key;
        if (rows[i].key <= UCHAR_MAX && rows[i].value)
            letters[end++] = ':';
    }

    for (optind = 0;;) {
        const char *word = argv[MS_MAX(optind, 1)];
        int index = -1;
        int key = getopt_long(argc, argv, letters, names, &index);
        if (key == -1)
            return 0;
        const struct option_row *row = row_with_key(key == 1 ? 'p' : key);
        if (!row)
            return explain_bad_option(key, word, err);
        if (index >= 0 && is_abbreviated(word, row))
            return ms_fail(err, MS_ERR_USAGE, "unknown option %s; did you mean --%s?", word,
                           row->name);
        if (!(row->commands & command))
            return ms_fail(err, MS_ERR_USAGE, "--%s is not an option of %s", row->name, argv[0]);
        if (apply(options, row->key, optarg, err) < 0)
            return -1;
    }
}

static int choose_format(struct ms_options *options, struct ms_error *err)
{
    if (!options->format && options->output && strcmp(options->output, "-") != 0) {
        options->format = ms_format_of_path(options->output);
        if (!options->format)
            return ms_fail(
                err, MS_ERR_USAGE,
                "cannot tell the format of '%s': end it in .folded or .txt, or give --format",
                options->output);
    }
    if (options->format && !options->format->write)
        return ms_fail(err, MS_ERR_USAGE,
                       "this version cannot write %s; it writes collapsed and text",
                       options->format->name);
    return 0;
}

int ms_options_parse(enum ms_command_bit command, int argc, char **argv, struct ms_options *ret,
                     struct ms_error *err)
{
    *ret = (struct ms_options){.sampling = {.period = MS_SECOND / DEFAULT_RATE},
                               .debuginfod_time = DEFAULT_DEBUGINFOD_TIME};
    if (read_options(command, argc, argv, ret, err) < 0)
        return -1;
    if (ret->help)
        return 0;

    if (command == MS_FOR_RUN)
        ret->program = argv + optind;
    for (int i = optind; command != MS_FOR_RUN && i < argc; i++) {
        if (set_pid(ret, argv[i], err) < 0)
            return -1;
    }
    if (command == MS_FOR_RUN ? optind == argc : command != MS_FOR_DOCTOR && !ret->pid)
        return ms_fail(err, MS_ERR_USAGE, "%s needs %s", argv[0],
                       command == MS_FOR_RUN ? "a command to start" : "a process id");
    if (ret->sampling.native && ret->sampling.nonblocking)
        return ms_fail(err, MS_ERR_USAGE,
                       "--native needs to stop threads, so it cannot go with --nonblocking");
    if (ret->debuginfod && !ret->sampling.native)
        return ms_fail(err, MS_ERR_USAGE, "--debuginfod names native frames, so it needs --native");
    ret->sampling.thread_names = ret->by_thread;
    return choose_format(ret, err);
}
