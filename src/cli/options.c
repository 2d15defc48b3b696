#include "memspy/cli/options.h"

#include <getopt.h>
#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/cli/option_values.h"

#define DEFAULT_RATE 100
#define DEFAULT_DEBUGINFOD_TIME (20 * MS_SECOND)
#define HELP_NAME_WIDTH 16

#define FOR_RECORDING (MS_FOR_ATTACH | MS_FOR_RUN)
#define FOR_SAMPLING (MS_FOR_TOP | FOR_RECORDING)
#define FOR_STACKS (MS_FOR_DUMP | FOR_SAMPLING)
#define FOR_WRITING (FOR_RECORDING | MS_FOR_REPORT)
#define FOR_ALL \
    (FOR_STACKS | MS_FOR_DOCTOR | MS_FOR_REPORT | MS_FOR_STATUS | MS_FOR_STOP | MS_FOR_HEAP)

static const struct option_row {
    int key; /* the short form, where there is one */
    unsigned commands;
    const char *name;
    const char *value;
    const char *help;
    const char *help_for_heap; /* where it differs */
} rows[] = {
    {'p', FOR_ALL & ~(MS_FOR_RUN | MS_FOR_REPORT | MS_FOR_STATUS), "pid", "PID",
     "another way to give the process"},
    {'r', FOR_SAMPLING, "rate", "HZ", "samples a second (100)"},
    {'d', FOR_SAMPLING, "duration", "TIME", "stop after 30, 500ms, 5min or 1h30m (no limit)"},
    {MS_OPTION_MODE, FOR_SAMPLING | MS_FOR_REPORT, "mode", "MODE",
     "which threads count: cpu, wall or gil (cpu, or as recorded)"},
    {'n', FOR_STACKS, "native", NULL, "show C, C++ and Rust frames too"},
    {MS_OPTION_NATIVE_ALL, FOR_STACKS, "native-all", NULL,
     "the same, with the interpreter's call plumbing"},
    {MS_OPTION_LOCALS, MS_FOR_DUMP, "locals", NULL,
     "show arguments and variables, which may be secrets"},
    {MS_OPTION_TASKS, FOR_STACKS, "tasks", NULL, "take in asyncio's tasks and parked greenlets"},
    {MS_OPTION_CORE, MS_FOR_DUMP | MS_FOR_HEAP, "core", "FILE",
     "read a core file, and not a process"},
    {MS_OPTION_EXECUTABLE, MS_FOR_DUMP | MS_FOR_HEAP, "exe", "PATH",
     "the core's program, if it has moved"},
    {MS_OPTION_ROOT, MS_FOR_DUMP | MS_FOR_HEAP, "root", "DIR",
     "look for the core's binaries and sources under DIR"},
    {MS_OPTION_DEBUGINFOD, FOR_STACKS, "debuginfod", NULL,
     "ask DEBUGINFOD_URLS for missing debug files"},
    {MS_OPTION_DEBUGINFOD_TIMEOUT, FOR_STACKS, "debuginfod-timeout", "TIME",
     "for all those lookups together (20s)"},
    {'t', FOR_SAMPLING | MS_FOR_REPORT, "threads", NULL, "keep threads apart"},
    {'s', FOR_STACKS | MS_FOR_REPORT, "subprocesses", NULL,
     "take in its descendants, and keep processes apart"},
    {MS_OPTION_MEMORY, FOR_SAMPLING | MS_FOR_REPORT, "memory", NULL,
     "find the lines that allocated the memory that is still held"},
    {MS_OPTION_VIEW, FOR_SAMPLING | MS_FOR_REPORT, "view", "VIEW",
     "with --memory: bytes held, bytes allocated, or time (held)"},
    {MS_OPTION_MAX_OVERHEAD, FOR_SAMPLING, "max-overhead", "PERCENT",
     "sample less, to cost less than that (daemon 2, --memory 5)"},
    {MS_OPTION_NONBLOCKING, FOR_STACKS | MS_FOR_HEAP, "nonblocking", NULL,
     "never stop the target; Python frames only, less exact",
     "never stop the target; the result is approximate"},
    {'o', FOR_WRITING | MS_FOR_HEAP, "output", "FILE", "write FILE alone, or - for standard output",
     "save a snapshot, or by its extension .html, .json or .dot"},
    {'f', FOR_WRITING | MS_FOR_HEAP, "format", "FORMAT",
     "html, capture, svg, collapsed, speedscope, pprof, chrome or text", MS_HEAP_FORMAT_NAMES},
    {MS_OPTION_NO_SOURCE, FOR_SAMPLING | MS_FOR_REPORT, "no-source", NULL,
     "leave out the text of source lines"},
    {MS_OPTION_NO_NATIVE, MS_FOR_REPORT, "no-native", NULL, "leave out native frames"},
    {MS_OPTION_FROM, MS_FOR_REPORT, "from", "TIME",
     "start at 90s, -10m, 03:00, 3pm or 2026-03-01T03:00"},
    {MS_OPTION_TO, MS_FOR_REPORT, "to", "TIME", "end there, or now"},
    {MS_OPTION_THREAD, MS_FOR_REPORT, "thread", "THREAD",
     "only this id, name or pattern; can be repeated"},
    {MS_OPTION_PROCESS, MS_FOR_REPORT, "process", "PID", "only this process; can be repeated"},
    {MS_OPTION_DIFF, MS_FOR_REPORT | MS_FOR_HEAP, "diff", "BASE",
     "show what got slower and faster since the capture BASE",
     "show what grew since the snapshot BASE"},
    {MS_OPTION_WATCH, MS_FOR_HEAP, "watch", "TIME",
     "take two censuses that far apart, and show what grew"},
    {MS_OPTION_WHY, MS_FOR_HEAP, "why", "TYPE",
     "show the shortest chains that lead to its instances"},
    {MS_OPTION_STRINGS, MS_FOR_HEAP, "strings", NULL,
     "show and save the keys of small dicts, in paths"},
    {MS_OPTION_ROWS, MS_FOR_HEAP, "rows", "NUMBER", "the length of each list, in text (12)"},
    {MS_OPTION_MAX_MEMORY, MS_FOR_HEAP, "max-memory", "SIZE",
     "spill to TMPDIR if it needs more (3/4 of what is free)"},
    {MS_OPTION_BASE_FROM, MS_FOR_REPORT, "base-from", "TIME", "--from, for BASE"},
    {MS_OPTION_BASE_TO, MS_FOR_REPORT, "base-to", "TIME", "--to, for BASE"},
    {MS_OPTION_DAEMON, MS_FOR_ATTACH, "daemon", NULL,
     "go on in the background, keeping a ring of captures"},
    {MS_OPTION_FOREGROUND, MS_FOR_ATTACH, "foreground", NULL,
     "stay in the foreground, for systemd or a container"},
    {MS_OPTION_FOLDER, MS_FOR_ATTACH, "dir", "DIR", "the folder for that ring"},
    {MS_OPTION_MAX_AGE, MS_FOR_ATTACH, "max-age", "TIME", "how far back the ring reaches (7d)"},
    {MS_OPTION_MAX_SIZE, MS_FOR_ATTACH, "max-size", "SIZE",
     "how large it may be, such as 500K or 2G (256M)"},
    {MS_OPTION_LISTEN, MS_FOR_ATTACH, "listen", "ADDRESS",
     "serve pprof and /metrics on a port, or on HOST:PORT"},
    {MS_OPTION_TOKEN_FILE, MS_FOR_ATTACH, "token-file", "FILE",
     "the bearer token for that, needed beyond loopback"},
    {MS_OPTION_PUSH, MS_FOR_ATTACH, "push", "URL", "send profiles to that Pyroscope server"},
    {MS_OPTION_PUSH_INTERVAL, MS_FOR_ATTACH, "push-interval", "TIME", "how often (10s)"},
    {MS_OPTION_SERVICE, MS_FOR_ATTACH, "service", "NAME", "their service_name (the script's)"},
    {MS_OPTION_LABEL, MS_FOR_ATTACH, "label", "NAME=VALUE", "a label for them; can be repeated"},
    {MS_OPTION_TENANT, MS_FOR_ATTACH, "tenant", "NAME", "their tenant, sent as X-Scope-OrgID"},
    {MS_OPTION_AUTH_FILE, MS_FOR_ATTACH, "auth-file", "FILE",
     "holds USER:PASSWORD or a token for that server"},
    {MS_OPTION_CA_FILE, MS_FOR_ATTACH, "ca-file", "FILE",
     "the certificates to verify it by (the system's)"},
    {MS_OPTION_JSON, MS_FOR_DUMP | MS_FOR_STATUS | MS_FOR_HEAP, "json", NULL, "print JSON"},
    {MS_OPTION_BATCH, MS_FOR_TOP, "batch", NULL, "print the table every second, for a pipe"},
    {'h', FOR_ALL, "help", NULL, "show this help"},
};

void ms_options_print_help(FILE *out, enum ms_command_bit command)
{
    for (const struct option_row *row = rows; row < rows + MS_COUNT(rows); row++) {
        if (!(row->commands & command))
            continue;
        const char *help = (command == MS_FOR_HEAP ? row->help_for_heap : NULL) ?: row->help;
        ms_autofree char *name = ms_format("--%s %s", row->name, row->value ?: "");
        if (row->key <= UCHAR_MAX)
            fprintf(out, "  -%c, %-*s %s\n", row->key, HELP_NAME_WIDTH, name, help);
        else if (strlen(name) <= HELP_NAME_WIDTH)
            fprintf(out, "      %-*s %s\n", HELP_NAME_WIDTH, name, help);
        else
            fprintf(out, "      %s\n      %*s %s\n", name, HELP_NAME_WIDTH, "", help);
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
    /* "+" leaves a program's own options alone; "-" hands over an operand in its turn. */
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
        if (key == 1 && ms_option_set_operand(command, options, optarg, err) < 0)
            return -1;
        if (key == 1)
            continue;
        const struct option_row *row = row_with_key(key);
        if (!row)
            return explain_bad_option(key, word, err);
        if (index >= 0 && is_abbreviated(word, row))
            return ms_fail(err, MS_ERR_USAGE, "unknown option %s; did you mean --%s?", word,
                           row->name);
        if (!(row->commands & command))
            return ms_fail(err, MS_ERR_USAGE, "--%s is not an option of %s", row->name, argv[0]);
        if (ms_option_apply(options, row->key, optarg, err) < 0)
            return -1;
    }
}

int ms_options_parse(enum ms_command_bit command, int argc, char **argv, struct ms_options *ret,
                     struct ms_error *err)
{
    *ret = (struct ms_options){.command = command,
                               .sampling = {.period = MS_SECOND / DEFAULT_RATE},
                               .debuginfod_time = DEFAULT_DEBUGINFOD_TIME};
    if (read_options(command, argc, argv, ret, err) < 0)
        return -1;
    if (ret->help)
        return 0;

    if (command == MS_FOR_RUN)
        ret->program = argv + optind;
    for (int i = optind; command != MS_FOR_RUN && i < argc; i++) {
        if (ms_option_set_operand(command, ret, argv[i], err) < 0)
            return -1;
    }
    return ms_options_settle(ret, argv[0], err);
}
