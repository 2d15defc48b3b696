#include "memspy/cli/option_table.h"

#include <getopt.h>
#include <limits.h>
#include <stddef.h>
#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/cli/option_rules.h"
#include "memspy/cli/option_values.h"

#define DEFAULT_RATE 100
#define DEFAULT_DEBUGINFOD_TIME (20 * MS_SECOND)
/* Columns for an option's name in the help. A longer name gets a line of its own. */
#define HELP_NAME_WIDTH 16

#define FOR_RECORDING (MS_FOR_ATTACH | MS_FOR_RUN)
#define FOR_SAMPLING (MS_FOR_TOP | FOR_RECORDING)
#define FOR_STACKS (MS_FOR_DUMP | FOR_SAMPLING)
#define FOR_WRITING (FOR_RECORDING | MS_FOR_REPORT)
#define FOR_SNAPSHOTS (MS_FOR_HEAP | MS_FOR_LEAK)
#define FOR_ALL                                                                                 \
    (FOR_STACKS | MS_FOR_DOCTOR | MS_FOR_REPORT | MS_FOR_STATUS | MS_FOR_STOP | FOR_SNAPSHOTS | \
     MS_FOR_PS)

#define FIELD(member) .field = offsetof(struct ms_options, member)

/* clang-format off */
static const struct option_row {
    const char *name;
    const char *value; /* its name in the help; NULL for a flag */
    char letter;       /* of the short form, or 0 */
    unsigned commands;
    ms_option_setter *set;
    size_t field;
    const char *help;
    const char *help_for_heap; /* this and the next two are set where the help differs */
    const char *help_for_leak;
    const char *help_for_report;
} rows[] = {
    {.name = "pid", .letter = 'p', .value = "TARGET",
     .commands = FOR_ALL & ~(MS_FOR_RUN | MS_FOR_REPORT | MS_FOR_PS), .set = ms_set_target,
     .help = "another way to give the process"},
    {.name = "rate", .letter = 'r', .value = "HZ", .commands = FOR_SAMPLING, .set = ms_set_rate,
     .help = "samples a second (100)"},
    {.name = "duration", .letter = 'd', .value = "TIME", .commands = FOR_SAMPLING | MS_FOR_LEAK,
     .set = ms_set_time, FIELD(sampling.duration),
     .help = "stop after 30, 500ms, 5min or 1h30m (no limit)",
     .help_for_leak = "watch for 10s, 5min or 1h30m (30s)"},
    {.name = "mode", .value = "MODE", .commands = FOR_SAMPLING | MS_FOR_REPORT, .set = ms_set_mode,
     .help = "which time counts: cpu, wall or gil (cpu, or as recorded)"},
    {.name = "native", .letter = 'n', .commands = FOR_STACKS | MS_FOR_LEAK, .set = ms_set_flag,
     FIELD(sampling.native),
     .help = "show C, C++ and Rust frames too"},
    {.name = "native-all", .commands = FOR_STACKS, .set = ms_set_native_all, FIELD(plumbing),
     .help = "the same, with the interpreter's internal frames"},
    {.name = "locals", .commands = MS_FOR_DUMP, .set = ms_set_flag, FIELD(locals),
     .help = "show arguments and variables, which may be secrets"},
    {.name = "tasks", .commands = FOR_STACKS, .set = ms_set_flag, FIELD(tasks),
     .help = "include asyncio's tasks and parked greenlets"},
    {.name = "core", .value = "FILE", .commands = MS_FOR_DUMP | MS_FOR_HEAP, .set = ms_set_file,
     FIELD(core.path),
     .help = "read a core file, and not a process"},
    {.name = "exe", .value = "PATH", .commands = MS_FOR_DUMP | MS_FOR_HEAP, .set = ms_set_file,
     FIELD(core.executable),
     .help = "the core's program, if it has moved"},
    {.name = "root", .value = "DIR", .commands = MS_FOR_DUMP | MS_FOR_HEAP, .set = ms_set_folder,
     FIELD(core.root),
     .help = "look for the core's binaries and sources under DIR"},
    {.name = "debuginfod", .commands = FOR_STACKS, .set = ms_set_flag, FIELD(debuginfod),
     .help = "ask DEBUGINFOD_URLS for missing debug files"},
    {.name = "debuginfod-timeout", .value = "TIME", .commands = FOR_STACKS, .set = ms_set_time,
     FIELD(debuginfod_time),
     .help = "for all those lookups together (20s)"},
    {.name = "threads", .letter = 't', .commands = FOR_SAMPLING | MS_FOR_REPORT, .set = ms_set_flag,
     FIELD(by_thread),
     .help = "keep threads apart"},
    {.name = "subprocesses", .letter = 's', .commands = FOR_STACKS | MS_FOR_REPORT | FOR_SNAPSHOTS,
     .set = ms_set_subprocesses, FIELD(sampling.subprocesses),
     .help = "include its descendants, and keep processes apart",
     .help_for_heap = "take its descendants too, one at a time, and add them up",
     .help_for_leak = "examine the one of its descendants that grows most",
     .help_for_report = "keep processes apart"},
    {.name = "memory", .commands = FOR_SAMPLING | MS_FOR_REPORT, .set = ms_set_flag,
     FIELD(sampling.memory),
     .help = "find the lines behind growing memory, and behind its peak",
     .help_for_report = "fail unless the capture was made with --memory"},
    {.name = "view", .value = "VIEW", .commands = FOR_SAMPLING | MS_FOR_REPORT, .set = ms_set_view,
     .help = "time, peak, or with --memory held or allocated (held)"},
    {.name = "max-overhead", .value = "PERCENT", .commands = FOR_SAMPLING | MS_FOR_LEAK,
     .set = ms_set_overhead,
     .help = "sample less, to cost at most that (daemon 2, --memory 5)",
     .help_for_leak = "the most time that the target loses, with pauses (5)"},
    {.name = "nonblocking", .commands = FOR_STACKS | MS_FOR_HEAP, .set = ms_set_flag,
     FIELD(sampling.nonblocking),
     .help = "never stop the target; Python frames only, less exact",
     .help_for_heap = "never stop the target; the result is approximate"},
    {.name = "output", .letter = 'o', .value = "FILE", .commands = FOR_WRITING | FOR_SNAPSHOTS,
     .set = ms_set_output, FIELD(output),
     .help = "write FILE alone, or - for standard output",
     .help_for_heap = "save a snapshot, or by its extension .html, .json or .dot",
     .help_for_leak = "also write a page (.html), or .json or .txt"},
    {.name = "format", .letter = 'f', .value = "FORMAT", .commands = FOR_WRITING | MS_FOR_HEAP,
     .set = ms_set_format,
     .help = "html, capture, svg, collapsed, speedscope, pprof, chrome, text or json",
     .help_for_heap = MS_HEAP_FORMAT_NAMES},
    {.name = "no-source", .commands = FOR_SAMPLING | MS_FOR_REPORT, .set = ms_set_flag,
     FIELD(selection.without_source),
     .help = "leave out the text of source lines"},
    {.name = "no-native", .commands = MS_FOR_REPORT, .set = ms_set_flag,
     FIELD(selection.without_native),
     .help = "leave out native frames"},
    {.name = "from", .value = "TIME", .commands = MS_FOR_REPORT, .set = ms_set_moment,
     FIELD(range.from),
     .help = "start at 90s, -10m, 03:00, 3pm or 2026-03-01T03:00"},
    {.name = "to", .value = "TIME", .commands = MS_FOR_REPORT, .set = ms_set_moment,
     FIELD(range.to),
     .help = "end there, or now"},
    {.name = "thread", .value = "THREAD", .commands = MS_FOR_REPORT, .set = ms_add_thread,
     .help = "only this id, name or pattern; can be repeated"},
    {.name = "process", .value = "PID", .commands = MS_FOR_REPORT, .set = ms_add_process,
     .help = "only this process; can be repeated"},
    {.name = "diff", .value = "BASE", .commands = MS_FOR_REPORT | MS_FOR_HEAP, .set = ms_set_file,
     FIELD(base),
     .help = "show what got slower and faster since the capture BASE",
     .help_for_heap = "show what grew since the snapshot BASE"},
    {.name = "compare", .value = "HOW", .commands = MS_FOR_REPORT, .set = ms_set_comparing,
     .help = "total, in seconds, or rate (total if both are whole runs)"},
    {.name = "fail-over", .value = "PERCENT", .commands = MS_FOR_REPORT, .set = ms_set_fail_over,
     .help = "exit with 3 if the time grew by more than that since BASE"},
    {.name = "watch", .value = "TIME", .commands = MS_FOR_HEAP, .set = ms_set_time,
     FIELD(heap.watch),
     .help = "take two snapshots that far apart, and show what grew"},
    {.name = "why", .value = "TYPE", .commands = MS_FOR_HEAP, .set = ms_set_type, FIELD(heap.why),
     .help = "show the shortest chains that lead to its instances"},
    {.name = "strings", .commands = MS_FOR_HEAP, .set = ms_set_flag, FIELD(heap.shows_strings),
     .help = "show and save the keys of small dicts, in paths"},
    {.name = "rows", .value = "NUMBER", .commands = FOR_WRITING | MS_FOR_HEAP, .set = ms_set_rows,
     .help = "the length of the tables, in text (15)",
     .help_for_heap = "the length of each list, in text (12)"},
    {.name = "max-pause", .value = "TIME", .commands = FOR_SNAPSHOTS, .set = ms_set_time,
     FIELD(heap.pause_max),
     .help = "pause for no longer, and copy the rest as it runs (1s)"},
    {.name = "max-memory", .value = "SIZE", .commands = FOR_SNAPSHOTS, .set = ms_set_size,
     FIELD(heap.memory_max),
     .help = "spill to TMPDIR if it needs more (3/4 of what is free)"},
    {.name = "base-from", .value = "TIME", .commands = MS_FOR_REPORT, .set = ms_set_moment,
     FIELD(base_range.from),
     .help = "--from, for BASE"},
    {.name = "base-to", .value = "TIME", .commands = MS_FOR_REPORT, .set = ms_set_moment,
     FIELD(base_range.to),
     .help = "--to, for BASE"},
    {.name = "daemon", .commands = MS_FOR_ATTACH, .set = ms_set_flag, FIELD(daemon),
     .help = "run in the background, keeping a ring of captures"},
    {.name = "foreground", .commands = MS_FOR_ATTACH, .set = ms_set_flag, FIELD(foreground),
     .help = "stay in the foreground, for systemd or a container"},
    {.name = "dir", .value = "DIR", .commands = MS_FOR_ATTACH, .set = ms_set_folder, FIELD(folder),
     .help = "the folder for that ring"},
    {.name = "max-age", .value = "TIME", .commands = MS_FOR_ATTACH, .set = ms_set_age,
     FIELD(ring.age),
     .help = "how far back the ring reaches (7d)"},
    {.name = "max-size", .value = "SIZE", .commands = MS_FOR_ATTACH, .set = ms_set_size,
     FIELD(ring.bytes),
     .help = "how large it may be, such as 500K or 2G (256M)"},
    {.name = "dump-after", .value = "TIME", .commands = MS_FOR_ATTACH, .set = ms_set_dump_after,
     FIELD(dump_after),
     .help = "save a dump when work stalls that long, or never (10s)"},
    {.name = "heap-at", .value = "SIZE", .commands = MS_FOR_ATTACH, .set = ms_set_heap_at,
     .help = "save a heap snapshot at 2G, or 80% of the cgroup's limit"},
    {.name = "listen", .value = "ADDRESS", .commands = MS_FOR_ATTACH, .set = ms_set_listen,
     .help = "serve pprof and /metrics on a port, or on HOST:PORT"},
    {.name = "token-file", .value = "FILE", .commands = MS_FOR_ATTACH, .set = ms_set_file,
     FIELD(fleet.token_file),
     .help = "the bearer token for that, needed beyond loopback"},
    {.name = "push", .value = "URL", .commands = MS_FOR_ATTACH, .set = ms_set_url,
     FIELD(fleet.push.url),
     .help = "send profiles to that Pyroscope server"},
    {.name = "push-interval", .value = "TIME", .commands = MS_FOR_ATTACH, .set = ms_set_time,
     FIELD(fleet.push_interval),
     .help = "how often (10s)"},
    {.name = "service", .value = "NAME", .commands = MS_FOR_ATTACH, .set = ms_set_name,
     FIELD(fleet.push.service),
     .help = "their service_name (the script's)"},
    {.name = "label", .value = "NAME=VALUE", .commands = MS_FOR_ATTACH, .set = ms_add_label,
     .help = "a label for them; can be repeated"},
    {.name = "tenant", .value = "NAME", .commands = MS_FOR_ATTACH, .set = ms_set_name,
     FIELD(fleet.push.tenant),
     .help = "their tenant, sent as X-Scope-OrgID"},
    {.name = "auth-file", .value = "FILE", .commands = MS_FOR_ATTACH, .set = ms_set_file,
     FIELD(fleet.push.auth_file),
     .help = "holds USER:PASSWORD or a token for that server"},
    {.name = "ca-file", .value = "FILE", .commands = MS_FOR_ATTACH, .set = ms_set_file,
     FIELD(fleet.push.ca_file),
     .help = "the certificates to verify it by (the system's)"},
    {.name = "json", .commands = MS_FOR_DUMP | MS_FOR_STATUS | MS_FOR_PS | FOR_SNAPSHOTS,
     .set = ms_set_flag, FIELD(json),
     .help = "print JSON"},
    {.name = "batch", .commands = MS_FOR_TOP, .set = ms_set_flag, FIELD(batch),
     .help = "print the table every second, for a pipe"},
    {.name = "help", .letter = 'h', .commands = FOR_ALL, .set = ms_set_flag, FIELD(help),
     .help = "show this help"},
};
/* clang-format on */

/* What getopt returns for the option. */
static int key_of(const struct option_row *row)
{
    return row->letter ?: UCHAR_MAX + 1 + (int)(row - rows);
}

void ms_options_print_help(FILE *out, enum ms_command_bit command)
{
    for (const struct option_row *row = rows; row < rows + MS_COUNT(rows); row++) {
        if (!(row->commands & command))
            continue;
        const char *help = (command == MS_FOR_HEAP     ? row->help_for_heap
                            : command == MS_FOR_LEAK   ? row->help_for_leak
                            : command == MS_FOR_REPORT ? row->help_for_report
                                                       : NULL)
                               ?: row->help;
        ms_autofree char *name = ms_format("--%s %s", row->name, row->value ?: "");
        if (row->letter)
            fprintf(out, "  -%c, %-*s %s\n", row->letter, HELP_NAME_WIDTH, name, help);
        else if (strlen(name) <= HELP_NAME_WIDTH)
            fprintf(out, "      %-*s %s\n", HELP_NAME_WIDTH, name, help);
        else
            fprintf(out, "      %s\n      %*s %s\n", name, HELP_NAME_WIDTH, "", help);
    }
}

static const struct option_row *row_with_key(int key)
{
    for (size_t i = 0; i < MS_COUNT(rows); i++) {
        if (key_of(&rows[i]) == key)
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
    /* "+" leaves a program's own options alone; "-" returns operands in order, as key 1. */
    char letters[2 * MS_COUNT(rows) + 3] = {command == MS_FOR_RUN ? '+' : '-', ':'};
    struct option names[MS_COUNT(rows) + 1] = {0};
    for (size_t i = 0, end = 2; i < MS_COUNT(rows); i++) {
        names[i] = (struct option){rows[i].name, rows[i].value ? required_argument : no_argument,
                                   NULL, key_of(&rows[i])};
        if (rows[i].letter)
            letters[end++] = rows[i].letter;
        if (rows[i].letter && rows[i].value)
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
        struct ms_option_use use = {.options = options,
                                    .field = (char *)options + row->field,
                                    .name = row->name,
                                    .text = optarg};
        if (row->set(use, err) < 0)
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
