#include "memspy/cli/options.h"

#include <getopt.h>
#include <string.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/cli/option_values.h"

#define DEFAULT_RATE 100
#define DEFAULT_DEBUGINFOD_TIME (20 * MS_SECOND)
#define DAEMON_MAX_OVERHEAD 0.02
#define MEMORY_MAX_OVERHEAD 0.05
#define DEFAULT_RING ((struct ms_ring_limits){.age = 7 * 24 * 3600 * MS_SECOND, .bytes = 256 << 20})
#define DEFAULT_HEAP_ROWS 12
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
    {'d', FOR_SAMPLING, "duration", "TIME", "stop after 30, 30s, 500ms, 5m or 2h (no limit)"},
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
     "start at 90s, -10m, 03:00 or 2026-03-01T03:00"},
    {MS_OPTION_TO, MS_FOR_REPORT, "to", "TIME", "end there"},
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

static int choose_format(struct ms_options *options, struct ms_error *err)
{
    bool to_stdout = options->output && strcmp(options->output, "-") == 0;
    bool to_terminal = to_stdout && isatty(STDOUT_FILENO);
    if (!options->format)
        options->format = options->output && !to_stdout
                              ? ms_format_of_path(options->output)
                              : ms_format_named(to_terminal ? "text" : "html");
    if (!options->format)
        return ms_fail(err, MS_ERR_USAGE,
                       "cannot tell the format of '%s': end it in .mspy, .html, .svg, .folded, "
                       ".speedscope.json, .pb.gz, .trace.json or .txt, or give --format",
                       options->output);
    if (to_terminal && options->format->traits & MS_FORMAT_BINARY)
        return ms_fail(err, MS_ERR_USAGE, "%s is not text, and standard output is a terminal",
                       options->format->name);
    options->selection.keeps_timeline = options->format->traits & MS_FORMAT_TIMED;
    options->selection.keeps_blocks = options->format == ms_format_named("capture");
    return 0;
}

static int check_report(const struct ms_options *options, struct ms_error *err)
{
    if (!options->base && (options->base_range.from.kind || options->base_range.to.kind))
        return ms_fail(err, MS_ERR_USAGE, "--base-from and --base-to need --diff");
    if (options->base && !(options->format->traits & MS_FORMAT_COMPARES))
        return ms_fail(err, MS_ERR_USAGE, "--diff writes html, svg, collapsed or text, not %s",
                       options->format->name);
    if (options->base && (options->by_thread || options->by_process))
        return ms_fail(err, MS_ERR_USAGE,
                       "--diff cannot keep threads or processes apart; pick some with --thread");
    if (!options->output && options->format == ms_format_named("capture"))
        return ms_fail(err, MS_ERR_USAGE, "a new capture needs a name, with -o");
    return 0;
}

static int settle_daemon(struct ms_options *options, struct ms_error *err)
{
    struct ms_ring_limits *ring = &options->ring;
    if (!options->daemon && (options->foreground || options->folder || ring->age || ring->bytes))
        return ms_fail(err, MS_ERR_USAGE,
                       "--foreground, --dir, --max-age and --max-size need --daemon");
    if (!options->daemon)
        return 0;
    if (options->output || options->format)
        return ms_fail(err, MS_ERR_USAGE,
                       "a daemon writes captures to --dir, and takes no -o or -f");
    *ring =
        (struct ms_ring_limits){ring->age ?: DEFAULT_RING.age, ring->bytes ?: DEFAULT_RING.bytes};
    if (!options->sampling.max_overhead)
        options->sampling.max_overhead = DAEMON_MAX_OVERHEAD;
    return 0;
}

static int settle_memory(enum ms_command_bit command, struct ms_options *options,
                         struct ms_error *err)
{
    struct ms_sampling *sampling = &options->sampling;
    bool shows_bytes = options->has_view ? options->view != MS_VIEW_TIME
                                         : command == MS_FOR_REPORT && sampling->memory;
    if (shows_bytes && !sampling->memory && command != MS_FOR_REPORT)
        return ms_fail(err, MS_ERR_USAGE, "--view %s needs --memory", ms_view_name(options->view));
    if (shows_bytes && options->format->traits & MS_FORMAT_TIME_ONLY)
        return ms_fail(err, MS_ERR_USAGE, "%s shows only time", options->format->name);
    if (shows_bytes && options->base)
        return ms_fail(err, MS_ERR_USAGE,
                       "--diff compares only time; --from and --to show what grew in between");
    if (sampling->memory && sampling->nonblocking)
        return ms_fail(err, MS_ERR_USAGE,
                       "--memory needs to stop threads, so it cannot go with --nonblocking");
    if (sampling->memory && !sampling->max_overhead)
        sampling->max_overhead = MEMORY_MAX_OVERHEAD;
    sampling->memory |= shows_bytes;
    return 0;
}

static int check_core(const struct ms_options *options, struct ms_error *err)
{
    const struct ms_sampling *sampling = &options->sampling;
    if (!options->core.path)
        return options->core.executable || options->core.root
                   ? ms_fail(err, MS_ERR_USAGE, "--exe and --root need --core")
                   : 0;
    if (options->pid || options->capture)
        return ms_fail(err, MS_ERR_USAGE, "both a core and a %s were given",
                       options->pid ? "process" : "snapshot");
    if (sampling->subprocesses || sampling->nonblocking || options->heap.watch)
        return ms_fail(err, MS_ERR_USAGE, "--%s needs a process, not a core",
                       sampling->subprocesses  ? "subprocesses"
                       : sampling->nonblocking ? "nonblocking"
                                               : "watch");
    return 0;
}

static int settle_tasks(struct ms_options *options, struct ms_error *err)
{
    if (!options->tasks || options->command == MS_FOR_DUMP)
        return 0;
    if (options->selection.has_mode && options->sampling.mode != MS_MODE_WALL)
        return ms_fail(err, MS_ERR_USAGE,
                       "--tasks shows where tasks wait, so it needs --mode wall");
    options->sampling.mode = MS_MODE_WALL;
    return 0;
}

static int settle_heap(struct ms_options *options, struct ms_error *err)
{
    struct ms_heap_options *heap = &options->heap;
    const struct ms_heap_format *json = ms_heap_format_named("json");
    bool to_file = options->output && strcmp(options->output, "-") != 0;
    if (options->pid && options->capture)
        return ms_fail(err, MS_ERR_USAGE,
                       "both a process and a snapshot were given; --diff BASE compares them");
    if (options->capture && (heap->watch || heap->memory_max || options->sampling.nonblocking))
        return ms_fail(err, MS_ERR_USAGE, "--watch, --max-memory and --nonblocking need a process");
    if (heap->watch && options->base)
        return ms_fail(err, MS_ERR_USAGE,
                       "--watch takes its own first census, so it cannot go with --diff");
    if (options->json && !to_file && heap->format && heap->format != json)
        return ms_fail(err, MS_ERR_USAGE, "--json and --format %s both want standard output",
                       heap->format->name);
    heap->rows = heap->rows ?: DEFAULT_HEAP_ROWS;
    if (!heap->format)
        heap->format = to_file ? ms_heap_format_of_path(options->output)
                       : options->json
                           ? json
                           : ms_heap_format_named(
                                 options->output && !isatty(STDOUT_FILENO) ? "snapshot" : "text");
    if (heap->format == ms_heap_format_named("dot") && !heap->why)
        return ms_fail(err, MS_ERR_USAGE, "dot draws the chains of --why TYPE, so it needs that");
    if (heap->format == ms_heap_format_named("snapshot") && !to_file && isatty(STDOUT_FILENO))
        return ms_fail(err, MS_ERR_USAGE,
                       "snapshot is not text, and standard output is a terminal");
    return 0;
}

enum ms_view ms_options_view(const struct ms_options *options)
{
    if (options->has_view)
        return options->view;
    bool speaks_for_time = options->base || options->format->traits & MS_FORMAT_TIME_ONLY ||
                           (options->selection.has_mode && !options->sampling.memory);
    return speaks_for_time ? MS_VIEW_TIME : MS_VIEW_HELD;
}

static const char *missing_operand(enum ms_command_bit command, const struct ms_options *options)
{
    if (options->core.path)
        return NULL;
    if (command == MS_FOR_RUN)
        return *options->program ? NULL : "a command to start";
    if (command == MS_FOR_REPORT)
        return options->capture ? NULL : "a capture";
    if (command == MS_FOR_HEAP)
        return options->pid || options->capture ? NULL : "a process id or a snapshot";
    return options->pid || command & (MS_FOR_DOCTOR | MS_FOR_STATUS) ? NULL : "a process id";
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
    if (check_core(ret, err) < 0 || settle_tasks(ret, err) < 0)
        return -1;
    if (missing_operand(command, ret))
        return ms_fail(err, MS_ERR_USAGE, "%s needs %s", argv[0], missing_operand(command, ret));
    if (command == MS_FOR_HEAP)
        return settle_heap(ret, err);
    if (ret->sampling.native && ret->sampling.nonblocking)
        return ms_fail(err, MS_ERR_USAGE,
                       "--native needs to stop threads, so it cannot go with --nonblocking");
    if (ret->debuginfod && !ret->sampling.native)
        return ms_fail(err, MS_ERR_USAGE, "--debuginfod names native frames, so it needs --native");
    if (settle_daemon(ret, err) < 0 || choose_format(ret, err) < 0 ||
        settle_memory(command, ret, err) < 0)
        return -1;
    return command == MS_FOR_REPORT ? check_report(ret, err) : 0;
}
