#include "memspy/cli/option_values.h"

#include <ctype.h>
#include <string.h>

#include "memspy/base/text.h"
#include "memspy/cli/quantities.h"

#define SIZE_MIN (16 << 10)
#define SIZE_LIMIT 0x1p50
#define RATE_MIN 0.01
#define RATE_MAX 100000.0

static int refuse(const char *option, const char *wanted, const char *text, const char *problem,
                  struct ms_error *err)
{
    return ms_fail(err, MS_ERR_USAGE, "%s takes %s, not '%s': %s", option, wanted, text, problem);
}

static int set_time(uint64_t *time, const char *option, const char *text, struct ms_error *err)
{
    const char *problem = ms_parse_duration(text, time) ?: *time ? NULL : "it is zero";
    return problem ? refuse(option, "a time such as 30, 500ms, 5min or 1h30m", text, problem, err)
                   : 0;
}

/* Captures go for good once they are this old, so an M is not assumed to mean minutes. */
static int set_age(uint64_t *age, const char *text, struct ms_error *err)
{
    double count;
    const char *unit = ms_take_decimal(ms_skip_spaces(text), &count);
    if (unit && strcmp(ms_skip_spaces(unit), "M") == 0)
        return refuse("--max-age", "a time such as 90min or 30d", text,
                      "M could be minutes or months", err);
    return set_time(age, "--max-age", text, err);
}

static int set_text(const char **text, const char *value, const char *complaint,
                    struct ms_error *err)
{
    *text = value;
    return *value ? 0 : ms_fail(err, MS_ERR_USAGE, "%s", complaint);
}

static int set_rate(struct ms_options *options, const char *text, struct ms_error *err)
{
    double rate;
    const char *problem = ms_parse_rate(text, &rate);
    if (problem || rate < RATE_MIN || rate > RATE_MAX)
        return refuse("--rate", "a number of samples a second, from 0.01 to 100kHz", text,
                      problem ?: "it is out of range", err);
    options->sampling.period = (uint64_t)(MS_SECOND / rate);
    return 0;
}

static int set_overhead(struct ms_options *options, const char *text, struct ms_error *err)
{
    double percent;
    const char *problem = ms_parse_percent(text, &percent);
    if (problem || percent <= 0 || percent > 100)
        return refuse("--max-overhead", "a percentage above 0 and up to 100", text,
                      problem ?: "it is out of range", err);
    options->sampling.max_overhead = percent / 100;
    return 0;
}

static int set_size(uint64_t *size, const char *option, const char *text, struct ms_error *err)
{
    double bytes;
    const char *problem = ms_parse_size(text, &bytes);
    if (problem || bytes < SIZE_MIN || bytes > SIZE_LIMIT)
        return refuse(option, "a size such as 500K, 256MB or 2GiB", text,
                      problem
                          ?: bytes < SIZE_MIN ? "it is less than 16K"
                                              : "it is more than 1024T",
                      err);
    *size = (uint64_t)bytes;
    return 0;
}

static int set_rows(struct ms_options *options, const char *text, struct ms_error *err)
{
    char *end;
    options->heap.rows = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end || !options->heap.rows)
        return ms_fail(err, MS_ERR_USAGE, "--rows takes a whole number from 1 up, not '%s'", text);
    return 0;
}

static int set_format(struct ms_options *options, const char *text, struct ms_error *err)
{
    bool for_heap = options->command == MS_FOR_HEAP;
    options->heap.format = for_heap ? ms_heap_format_named(text) : NULL;
    options->format = for_heap ? NULL : ms_format_named(text);
    if (!options->format && !options->heap.format)
        return ms_fail(err, MS_ERR_USAGE, "--format takes %s, not '%s'",
                       for_heap ? MS_HEAP_FORMAT_NAMES : MS_FORMAT_NAMES, text);
    return 0;
}

static int set_mode(struct ms_options *options, const char *text, struct ms_error *err)
{
    for (enum ms_mode mode = MS_MODE_CPU; mode <= MS_MODE_GIL; mode++) {
        if (strcmp(text, ms_mode_name(mode)) == 0) {
            options->sampling.mode = options->selection.mode = mode;
            options->selection.has_mode = true;
            return 0;
        }
    }
    return ms_fail(err, MS_ERR_USAGE, "--mode takes cpu, wall or gil, not '%s'", text);
}

static int set_view(struct ms_options *options, const char *text, struct ms_error *err)
{
    options->has_view = true;
    for (options->view = 0; options->view < MS_VIEW_COUNT; options->view++) {
        if (strcmp(text, ms_view_name(options->view)) == 0)
            return 0;
    }
    return ms_fail(err, MS_ERR_USAGE, "--view takes held, allocated or time, not '%s'", text);
}

static int parse_pid(const char *text, pid_t *ret, struct ms_error *err)
{
    char *end;
    long pid = strtol(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end || pid <= 0 || pid > INT_MAX)
        return ms_fail(err, MS_ERR_USAGE, "'%s' is not a process id", text);
    *ret = (pid_t)pid;
    return 0;
}

static int set_pid(struct ms_options *options, const char *text, struct ms_error *err)
{
    pid_t before = options->pid;
    if (parse_pid(text, &options->pid, err) < 0)
        return -1;
    if (before && before != options->pid)
        return ms_fail(err, MS_ERR_USAGE, "two process ids were given, %d and %d", before,
                       options->pid);
    return 0;
}

int ms_option_set_operand(enum ms_command_bit command, struct ms_options *options, const char *text,
                          struct ms_error *err)
{
    if (command == MS_FOR_STATUS)
        return ms_fail(err, MS_ERR_USAGE, "status lists all daemons, and takes no '%s'", text);
    bool is_file =
        command == MS_FOR_REPORT || (command == MS_FOR_HEAP && text[strspn(text, "0123456789")]);
    if (!is_file)
        return set_pid(options, text, err);
    if (options->capture)
        return ms_fail(err, MS_ERR_USAGE, "two %s were given; --diff BASE compares them",
                       command == MS_FOR_HEAP ? "snapshots" : "captures");
    options->capture = text;
    return 0;
}

static int set_moment(struct ms_moment *moment, const char *text, struct ms_error *err)
{
    const char *problem = ms_parse_moment(text, moment);
    if (problem)
        return ms_fail(err, MS_ERR_USAGE,
                       "'%s' is not a time: %s; give 90s from the start, -10m from the end, now, "
                       "03:00, 3pm or 2026-03-01T03:00",
                       text, problem);
    return 0;
}

static int add_filter(struct ms_thread_filter *filter, int key, const char *text,
                      struct ms_error *err)
{
    if (filter->thread_count + filter->process_count == MS_FILTERS_MAX)
        return ms_fail(err, MS_ERR_USAGE, "--thread and --process can be given %d times at most",
                       MS_FILTERS_MAX);
    if (key == MS_OPTION_PROCESS)
        return parse_pid(text, &filter->processes[filter->process_count++], err);
    filter->threads[filter->thread_count++] = text;
    return 0;
}

static int apply_fleet(struct ms_fleet_options *fleet, int key, const char *value,
                       struct ms_error *err)
{
    struct ms_ingest_options *push = &fleet->push;
    switch (key) {
    case MS_OPTION_LISTEN:
        fleet->listens = true;
        return ms_endpoint_parse(value, &fleet->address, err);
    case MS_OPTION_TOKEN_FILE:
        return set_text(&fleet->token_file, value, "--token-file takes a file name", err);
    case MS_OPTION_PUSH:
        return set_text(&push->url, value, "--push takes a URL", err);
    case MS_OPTION_PUSH_INTERVAL:
        return set_time(&fleet->push_interval, "--push-interval", value, err);
    case MS_OPTION_SERVICE:
        return set_text(&push->service, value, "--service takes a name", err);
    case MS_OPTION_TENANT:
        return set_text(&push->tenant, value, "--tenant takes a name", err);
    case MS_OPTION_AUTH_FILE:
        return set_text(&push->auth_file, value, "--auth-file takes a file name", err);
    case MS_OPTION_CA_FILE:
        return set_text(&push->ca_file, value, "--ca-file takes a file name", err);
    default:
        if (push->label_count == MS_LABELS_MAX)
            return ms_fail(err, MS_ERR_USAGE, "--label can be given %d times at most",
                           MS_LABELS_MAX);
        push->labels[push->label_count++] = value;
        return 0;
    }
}

int ms_option_apply(struct ms_options *options, int key, const char *value, struct ms_error *err)
{
    if (key >= MS_OPTION_LISTEN && key <= MS_OPTION_CA_FILE)
        return apply_fleet(&options->fleet, key, value, err);
    switch (key) {
    case 'p':
        return set_pid(options, value, err);
    case 'r':
        return set_rate(options, value, err);
    case MS_OPTION_MODE:
        return set_mode(options, value, err);
    case MS_OPTION_VIEW:
        return set_view(options, value, err);
    case 'd':
        return set_time(&options->sampling.duration, "--duration", value, err);
    case MS_OPTION_DEBUGINFOD_TIMEOUT:
        return set_time(&options->debuginfod_time, "--debuginfod-timeout", value, err);
    case 'f':
        return set_format(options, value, err);
    case 'o':
        return set_text(&options->output, value, "--output takes a file name, or -", err);
    case MS_OPTION_CORE:
        return set_text(&options->core.path, value, "--core takes a file name", err);
    case MS_OPTION_EXECUTABLE:
        return set_text(&options->core.executable, value, "--exe takes a file name", err);
    case MS_OPTION_ROOT:
        return set_text(&options->core.root, value, "--root takes a folder", err);
    case MS_OPTION_FROM:
    case MS_OPTION_TO:
        return set_moment(key == MS_OPTION_FROM ? &options->range.from : &options->range.to, value,
                          err);
    case MS_OPTION_BASE_FROM:
    case MS_OPTION_BASE_TO:
        return set_moment(key == MS_OPTION_BASE_FROM ? &options->base_range.from
                                                     : &options->base_range.to,
                          value, err);
    case MS_OPTION_THREAD:
    case MS_OPTION_PROCESS:
        return add_filter(&options->selection.filter, key, value, err);
    case MS_OPTION_MAX_OVERHEAD:
        return set_overhead(options, value, err);
    case MS_OPTION_MAX_AGE:
        return set_age(&options->ring.age, value, err);
    case MS_OPTION_MAX_SIZE:
        return set_size(&options->ring.bytes, "--max-size", value, err);
    case MS_OPTION_MAX_MEMORY:
        return set_size(&options->heap.memory_max, "--max-memory", value, err);
    case MS_OPTION_WATCH:
        return set_time(&options->heap.watch, "--watch", value, err);
    case MS_OPTION_ROWS:
        return set_rows(options, value, err);
    case MS_OPTION_WHY:
        return set_text(&options->heap.why, value, "--why takes the name of a type", err);
    case MS_OPTION_FOLDER:
        return set_text(&options->folder, value, "--dir takes a folder", err);
    case MS_OPTION_DIFF:
        options->base = value;
        return 0;
    default:
        options->selection.without_source |= key == MS_OPTION_NO_SOURCE;
        options->selection.without_native |= key == MS_OPTION_NO_NATIVE;
        options->sampling.native |= key == 'n' || key == MS_OPTION_NATIVE_ALL;
        options->plumbing |= key == MS_OPTION_NATIVE_ALL;
        options->by_thread |= key == 't';
        options->by_process = options->sampling.subprocesses |= key == 's';
        options->daemon |= key == MS_OPTION_DAEMON;
        options->foreground |= key == MS_OPTION_FOREGROUND;
        options->sampling.nonblocking |= key == MS_OPTION_NONBLOCKING;
        options->sampling.memory |= key == MS_OPTION_MEMORY;
        options->debuginfod |= key == MS_OPTION_DEBUGINFOD;
        options->heap.shows_strings |= key == MS_OPTION_STRINGS;
        options->locals |= key == MS_OPTION_LOCALS;
        options->tasks |= key == MS_OPTION_TASKS;
        options->json |= key == MS_OPTION_JSON;
        options->batch |= key == MS_OPTION_BATCH;
        options->help |= key == 'h';
        return 0;
    }
}
