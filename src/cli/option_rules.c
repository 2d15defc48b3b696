#include <string.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/output.h"
#include "memspy/base/text.h"
#include "memspy/cli/option_rules.h"
#include "memspy/report/formats.h"

/*
 * The defaults of --max-overhead, as shares of the time. The help in option_table.c repeats the
 * defaults here.
 */
#define DAEMON_MAX_OVERHEAD 0.02
#define MEMORY_MAX_OVERHEAD 0.05
#define DEFAULT_RING ((struct ms_ring_limits){.age = MS_SECOND * 3600 * 24 * 7, .bytes = 256 << 20})
#define DEFAULT_DUMP_AFTER (10 * MS_SECOND)
#define DEFAULT_ROWS 15
#define DEFAULT_HEAP_ROWS 12
#define DEFAULT_HEAP_PAUSE MS_SECOND
#define DEFAULT_LEAK_TIME (30 * MS_SECOND)
#define DEFAULT_PUSH_INTERVAL (10 * MS_SECOND)
#define PUSH_INTERVAL_MAX (600 * MS_SECOND)

#define TARGET_FORMS "a process id, a word or a :PORT from `memspy ps`"

static bool has_target(const struct ms_options *options)
{
    return options->pid || options->target;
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
                       ".speedscope.json, .pb.gz, .trace.json, .json or .txt, or give --format",
                       options->output);
    if (to_terminal && options->format->traits & MS_FORMAT_BINARY)
        return ms_fail(err, MS_ERR_USAGE, "%s is not text, and standard output is a terminal",
                       options->format->name);
    options->selection.keeps_timeline = options->format->traits & MS_FORMAT_NEEDS_TIMELINE;
    options->selection.keeps_blocks = options->format == ms_format_named("capture");
    return 0;
}

static int check_report(const struct ms_options *options, struct ms_error *err)
{
    if (!options->base && (options->base_range.from.kind || options->base_range.to.kind))
        return ms_fail(err, MS_ERR_USAGE, "--base-from and --base-to need --diff");
    if (!options->base && (options->has_fail_over || options->comparing))
        return ms_fail(err, MS_ERR_USAGE, "--fail-over and --compare need --diff");
    if (options->base && !(options->format->traits & MS_FORMAT_COMPARES))
        return ms_fail(err, MS_ERR_USAGE,
                       "--diff writes html, svg, collapsed, text or json, not %s",
                       options->format->name);
    if (options->base && (options->by_thread || options->by_process))
        return ms_fail(err, MS_ERR_USAGE,
                       "--diff cannot keep threads or processes apart; pick some with --thread");
    if (!options->output && options->format == ms_format_named("capture"))
        return ms_fail(err, MS_ERR_USAGE, "a new capture needs a name, with -o");
    return 0;
}

static int settle_fleet(struct ms_options *options, struct ms_error *err)
{
    struct ms_fleet_options *fleet = &options->fleet;
    const struct ms_ingest_options *push = &fleet->push;
    if ((fleet->listens || push->url) && !options->daemon)
        return ms_fail(err, MS_ERR_USAGE, "--listen and --push need --daemon");
    if (fleet->token_file && !fleet->listens)
        return ms_fail(err, MS_ERR_USAGE, "--token-file needs --listen");
    if (fleet->listens && !ms_endpoint_is_loopback(&fleet->address) && !fleet->token_file &&
        !*(getenv(MS_TOKEN_VARIABLE) ?: ""))
        return ms_fail(err, MS_ERR_USAGE,
                       "--listen beyond loopback needs a bearer token, in --token-file or "
                       "in " MS_TOKEN_VARIABLE);
    if (!push->url && (push->service || push->tenant || push->auth_file || push->ca_file ||
                       push->label_count || fleet->push_interval))
        return ms_fail(
            err, MS_ERR_USAGE,
            "--push-interval, --service, --label, --tenant, --auth-file and --ca-file need --push");
    fleet->push_interval = fleet->push_interval ?: DEFAULT_PUSH_INTERVAL;
    if (fleet->push_interval < MS_SECOND || fleet->push_interval > PUSH_INTERVAL_MAX)
        return ms_fail(err, MS_ERR_USAGE, "--push-interval takes from 1s to 10m");
    return push->url ? ms_ingest_check(push, err) : 0;
}

static int settle_daemon(struct ms_options *options, struct ms_error *err)
{
    struct ms_ring_limits *ring = &options->ring;
    if (!options->daemon && (options->foreground || options->folder || ring->age || ring->bytes))
        return ms_fail(err, MS_ERR_USAGE,
                       "--foreground, --dir, --max-age and --max-size need --daemon");
    if (!options->daemon &&
        (options->has_dump_after || options->heap_at.bytes || options->heap_at.share))
        return ms_fail(err, MS_ERR_USAGE, "--dump-after and --heap-at need --daemon");
    if (!options->daemon)
        return 0;
    options->dump_after = options->has_dump_after ? options->dump_after : DEFAULT_DUMP_AFTER;
    options->sampling.keeps_waits = true;
    if (options->output || options->format)
        return ms_fail(err, MS_ERR_USAGE,
                       "a daemon writes captures to --dir, and takes no -o or -f");
    *ring = (struct ms_ring_limits){.age = ring->age ?: DEFAULT_RING.age,
                                    .bytes = ring->bytes ?: DEFAULT_RING.bytes};
    if (!options->sampling.max_overhead)
        options->sampling.max_overhead = DAEMON_MAX_OVERHEAD;
    return 0;
}

static int settle_memory(struct ms_options *options, struct ms_error *err)
{
    enum ms_command_bit command = options->command;
    struct ms_sampling *sampling = &options->sampling;
    bool shows_peak = options->has_view && options->view == MS_VIEW_PEAK;
    bool shows_bytes = options->has_view ? options->view != MS_VIEW_TIME && !shows_peak
                                         : command == MS_FOR_REPORT && sampling->memory;
    if (shows_bytes && !sampling->memory && command != MS_FOR_REPORT)
        return ms_fail(err, MS_ERR_USAGE, "--view %s needs --memory", ms_view_name(options->view));
    if (shows_bytes && options->format->traits & MS_FORMAT_TIME_ONLY)
        return ms_fail(err, MS_ERR_USAGE, "%s shows only time, or the peak", options->format->name);
    if ((shows_bytes || shows_peak) && options->base)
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
    if (has_target(options) || options->capture)
        return ms_fail(err, MS_ERR_USAGE, "both a core and a %s were given",
                       has_target(options) ? "process" : "snapshot");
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
    if (has_target(options) && options->capture)
        return ms_fail(err, MS_ERR_USAGE,
                       "both a process and a snapshot were given; --diff BASE compares them");
    if (options->capture && (heap->watch || heap->memory_max || heap->pause_max ||
                             options->sampling.nonblocking || options->sampling.subprocesses))
        return ms_fail(err, MS_ERR_USAGE,
                       "-s, --watch, --max-pause, --max-memory and --nonblocking need a process");
    if (heap->watch && options->base)
        return ms_fail(err, MS_ERR_USAGE,
                       "--watch takes its own first snapshot, so it cannot go with --diff");
    if (options->json && !to_file && heap->format && heap->format != json)
        return ms_fail(err, MS_ERR_USAGE, "--json and --format %s both want standard output",
                       heap->format->name);
    options->rows = options->rows ?: DEFAULT_HEAP_ROWS;
    heap->pause_max = heap->pause_max ?: DEFAULT_HEAP_PAUSE;
    if (!heap->format)
        heap->format = to_file ? ms_heap_format_of_path(options->output)
                       : options->json
                           ? json
                           : ms_heap_format_named(
                                 options->output && !isatty(STDOUT_FILENO) ? "snapshot" : "text");
    if (!heap->format)
        return ms_fail(err, MS_ERR_USAGE,
                       "heap cannot write the format that '%s' names: end it in .mheap, .html, "
                       ".json, .txt or .dot, or give --format",
                       options->output);
    if (heap->format == ms_heap_format_named("dot") && !heap->why)
        return ms_fail(err, MS_ERR_USAGE, "dot draws the chains of --why TYPE, so it needs that");
    if (heap->format == ms_heap_format_named("snapshot") && !to_file && isatty(STDOUT_FILENO))
        return ms_fail(err, MS_ERR_USAGE,
                       "snapshot is not text, and standard output is a terminal");
    return 0;
}

static int settle_leak(struct ms_options *options, struct ms_error *err)
{
    const char *path = options->output;
    if (!ms_is_stdout(path) && !ms_ends_with(path, ".html") && !ms_ends_with(path, ".json") &&
        !ms_ends_with(path, ".txt"))
        return ms_fail(err, MS_ERR_USAGE,
                       "cannot tell the format of '%s': end it in .html, .json or .txt", path);
    options->sampling.duration = options->sampling.duration ?: DEFAULT_LEAK_TIME;
    options->sampling.max_overhead = options->sampling.max_overhead ?: MEMORY_MAX_OVERHEAD;
    options->heap.pause_max = options->heap.pause_max ?: DEFAULT_HEAP_PAUSE;
    return 0;
}

enum ms_view ms_options_view(const struct ms_options *options)
{
    if (options->has_view)
        return options->view;
    bool implies_time = options->base || options->format->traits & MS_FORMAT_TIME_ONLY ||
                        (options->selection.has_mode && !options->sampling.memory);
    return implies_time ? MS_VIEW_TIME : MS_VIEW_HELD;
}

static const char *missing_operand(const struct ms_options *options)
{
    enum ms_command_bit command = options->command;
    if (options->core.path)
        return NULL;
    if (command == MS_FOR_RUN)
        return *options->program ? NULL : "a command to start";
    if (command == MS_FOR_REPORT)
        return options->capture ? NULL : "a capture";
    if (has_target(options) || command & (MS_FOR_DOCTOR | MS_FOR_STATUS | MS_FOR_PS))
        return NULL;
    if (command == MS_FOR_HEAP)
        return options->capture ? NULL : "a snapshot, or " TARGET_FORMS;
    if (command == MS_FOR_TOP)
        return !options->batch && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) ? NULL
                                                                                : TARGET_FORMS
                   ", since it offers a list only on a terminal and without --batch";
    return TARGET_FORMS;
}

int ms_options_settle(struct ms_options *options, const char *name, struct ms_error *err)
{
    if (check_core(options, err) < 0 || settle_tasks(options, err) < 0)
        return -1;
    if (missing_operand(options))
        return ms_fail(err, MS_ERR_USAGE, "%s needs %s", name, missing_operand(options));
    if (options->command == MS_FOR_HEAP)
        return settle_heap(options, err);
    if (options->command == MS_FOR_LEAK)
        return settle_leak(options, err);
    options->rows = options->rows ?: DEFAULT_ROWS;
    if (options->sampling.native && options->sampling.nonblocking)
        return ms_fail(err, MS_ERR_USAGE,
                       "--native needs to stop threads, so it cannot go with --nonblocking");
    if (options->debuginfod && !options->sampling.native)
        return ms_fail(err, MS_ERR_USAGE, "--debuginfod names native frames, so it needs --native");
    if (settle_fleet(options, err) < 0 || settle_daemon(options, err) < 0 ||
        choose_format(options, err) < 0 || settle_memory(options, err) < 0)
        return -1;
    return options->command == MS_FOR_REPORT ? check_report(options, err) : 0;
}
