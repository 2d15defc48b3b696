#include "memspy/cli/option_values.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "memspy/base/text.h"
#include "memspy/cli/inputs.h"
#include "memspy/cli/quantities.h"
#include "memspy/report/formats.h"

/* The ranges of sizes, in bytes, and of rates, in hertz. The error messages below repeat them. */
#define SIZE_MIN (16 << 10)
#define HEAP_AT_MIN (1 << 20)
/* Samples reach the daemon up to a third of a second late. */
#define DUMP_AFTER_MIN (500 * MS_MILLISECOND)
#define SIZE_LIMIT 0x1p50
#define RATE_MIN 0.01
#define RATE_MAX 100000.0

static int refuse(struct ms_option_use use, const char *wanted, const char *problem,
                  struct ms_error *err)
{
    return ms_fail(err, MS_ERR_USAGE, "--%s takes %s, not '%s': %s", use.name, wanted, use.text,
                   problem);
}

int ms_set_flag(struct ms_option_use use, struct ms_error *err)
{
    (void)err;
    *(bool *)use.field = true;
    return 0;
}

int ms_set_native_all(struct ms_option_use use, struct ms_error *err)
{
    use.options->sampling.native = true;
    return ms_set_flag(use, err);
}

int ms_set_subprocesses(struct ms_option_use use, struct ms_error *err)
{
    use.options->by_process = true;
    return ms_set_flag(use, err);
}

int ms_set_time(struct ms_option_use use, struct ms_error *err)
{
    uint64_t *time = use.field;
    const char *problem = ms_parse_duration(use.text, time) ?: *time ? NULL : "it is zero";
    return problem ? refuse(use, "a time such as 30, 500ms, 5min or 1h30m", problem, err) : 0;
}

/* Captures are deleted at this age, so an M is not assumed to mean minutes. */
int ms_set_age(struct ms_option_use use, struct ms_error *err)
{
    double count;
    const char *unit = ms_take_decimal(ms_skip_spaces(use.text), &count);
    if (unit && strcmp(ms_skip_spaces(unit), "M") == 0)
        return refuse(use, "a time such as 90min or 30d", "M could be minutes or months", err);
    return ms_set_time(use, err);
}

static int set_text(struct ms_option_use use, const char *wanted, struct ms_error *err)
{
    *(const char **)use.field = use.text;
    return *use.text ? 0 : ms_fail(err, MS_ERR_USAGE, "--%s takes %s", use.name, wanted);
}

int ms_set_file(struct ms_option_use use, struct ms_error *err)
{
    return set_text(use, "a file name", err);
}

int ms_set_output(struct ms_option_use use, struct ms_error *err)
{
    return set_text(use, "a file name, or -", err);
}

int ms_set_folder(struct ms_option_use use, struct ms_error *err)
{
    return set_text(use, "a folder", err);
}

int ms_set_name(struct ms_option_use use, struct ms_error *err)
{
    return set_text(use, "a name", err);
}

int ms_set_type(struct ms_option_use use, struct ms_error *err)
{
    return set_text(use, "the name of a type", err);
}

int ms_set_url(struct ms_option_use use, struct ms_error *err)
{
    return set_text(use, "a URL", err);
}

int ms_set_rate(struct ms_option_use use, struct ms_error *err)
{
    double rate;
    const char *problem = ms_parse_rate(use.text, &rate);
    if (problem || rate < RATE_MIN || rate > RATE_MAX)
        return refuse(use, "a number of samples a second, from 0.01 to 100kHz",
                      problem ?: "it is out of range", err);
    use.options->sampling.period = (uint64_t)(MS_SECOND / rate);
    return 0;
}

int ms_set_overhead(struct ms_option_use use, struct ms_error *err)
{
    double percent;
    const char *problem = ms_parse_percent(use.text, &percent);
    if (problem || percent <= 0 || percent > 100)
        return refuse(use, "a percentage above 0 and up to 100", problem ?: "it is out of range",
                      err);
    use.options->sampling.max_overhead = percent / 100;
    return 0;
}

int ms_set_fail_over(struct ms_option_use use, struct ms_error *err)
{
    double percent;
    const char *problem = ms_parse_percent(use.text, &percent);
    if (problem || percent < 0)
        return refuse(use, "a percentage, such as 10%", problem ?: "it is below 0", err);
    use.options->has_fail_over = true;
    use.options->fail_over = percent / 100;
    return 0;
}

int ms_set_comparing(struct ms_option_use use, struct ms_error *err)
{
    bool is_total = strcmp(use.text, "total") == 0;
    if (!is_total && strcmp(use.text, "rate") != 0)
        return ms_fail(err, MS_ERR_USAGE, "--compare takes total or rate, not '%s'", use.text);
    use.options->comparing = is_total ? MS_COMPARE_TOTALS : MS_COMPARE_RATES;
    return 0;
}

int ms_set_size(struct ms_option_use use, struct ms_error *err)
{
    uint64_t *size = use.field;
    double bytes;
    const char *problem = ms_parse_size(use.text, &bytes);
    if (problem || bytes < SIZE_MIN || bytes > SIZE_LIMIT)
        return refuse(use, "a size such as 500K, 256MB or 2GiB",
                      problem
                          ?: bytes < SIZE_MIN ? "it is less than 16K"
                                              : "it is more than 1024T",
                      err);
    *size = (uint64_t)bytes;
    return 0;
}

int ms_set_dump_after(struct ms_option_use use, struct ms_error *err)
{
    const char *rest = use.text;
    bool is_never =
        (ms_take_word(&rest, "never") || ms_take_word(&rest, "off")) && !*ms_skip_spaces(rest);
    uint64_t *time = use.field;
    *time = 0;
    const char *problem = is_never ? NULL : ms_parse_duration(use.text, time);
    use.options->has_dump_after = true;
    if (problem || (*time && *time < DUMP_AFTER_MIN))
        return refuse(use, "a time such as 10s or 2min, or never",
                      problem ?: "it is less than 500ms", err);
    return 0;
}

int ms_set_heap_at(struct ms_option_use use, struct ms_error *err)
{
    static const char wanted[] = "a size such as 2G, or a percentage such as 80%";
    double value;
    bool is_share = strchr(use.text, '%');
    const char *problem =
        is_share ? ms_parse_percent(use.text, &value) : ms_parse_size(use.text, &value);
    if (problem)
        return refuse(use, wanted, problem, err);
    if (is_share ? value <= 0 || value >= 100 : value < HEAP_AT_MIN || value > SIZE_LIMIT)
        return refuse(use, wanted,
                      is_share || value > SIZE_LIMIT ? "it is out of range" : "it is less than 1M",
                      err);
    use.options->heap_at = is_share ? (struct ms_heap_threshold){.share = value / 100}
                                    : (struct ms_heap_threshold){.bytes = (uint64_t)value};
    return 0;
}

int ms_set_rows(struct ms_option_use use, struct ms_error *err)
{
    char *end;
    use.options->rows = strtoul(use.text, &end, 10);
    if (!isdigit((unsigned char)use.text[0]) || *end || !use.options->rows)
        return ms_fail(err, MS_ERR_USAGE, "--rows takes a whole number from 1 up, not '%s'",
                       use.text);
    return 0;
}

int ms_set_format(struct ms_option_use use, struct ms_error *err)
{
    bool for_heap = use.options->command == MS_FOR_HEAP;
    use.options->heap.format = for_heap ? ms_heap_format_named(use.text) : NULL;
    use.options->format = for_heap ? NULL : ms_format_named(use.text);
    if (!use.options->format && !use.options->heap.format)
        return ms_fail(err, MS_ERR_USAGE, "--format takes %s, not '%s'",
                       for_heap ? MS_HEAP_FORMAT_NAMES : MS_FORMAT_NAMES, use.text);
    return 0;
}

int ms_set_mode(struct ms_option_use use, struct ms_error *err)
{
    for (enum ms_mode mode = MS_MODE_CPU; mode <= MS_MODE_GIL; mode++) {
        if (strcmp(use.text, ms_mode_name(mode)) == 0) {
            use.options->sampling.mode = use.options->selection.mode = mode;
            use.options->selection.has_mode = true;
            return 0;
        }
    }
    return ms_fail(err, MS_ERR_USAGE, "--mode takes cpu, wall or gil, not '%s'", use.text);
}

int ms_set_view(struct ms_option_use use, struct ms_error *err)
{
    use.options->has_view = true;
    for (use.options->view = 0; use.options->view < MS_VIEW_COUNT; use.options->view++) {
        if (strcmp(use.text, ms_view_name(use.options->view)) == 0)
            return 0;
    }
    return ms_fail(err, MS_ERR_USAGE, "--view takes held, allocated, peak or time, not '%s'",
                   use.text);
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

static int parse_port(const char *text, uint16_t *ret, struct ms_error *err)
{
    char *end;
    unsigned long port = strtoul(text + 1, &end, 10);
    if (!isdigit((unsigned char)text[1]) || *end || !port || port > UINT16_MAX)
        return ms_fail(err, MS_ERR_USAGE, "'%s' is not a port from :1 to :65535", text);
    *ret = (uint16_t)port;
    return 0;
}

int ms_set_target(struct ms_option_use use, struct ms_error *err)
{
    struct ms_options *options = use.options;
    const char *start = ms_skip_spaces(use.text);
    size_t length = strlen(start);
    while (length && isspace((unsigned char)start[length - 1]))
        length--;
    ms_autofree char *text = ms_strndup(start, length);
    if (!length)
        return ms_fail(err, MS_ERR_USAGE, "the target is empty");
    bool is_id = strspn(text, "0123456789") == length;
    if (!is_id && strspn(text, "0123456789 ,\n") == length)
        return ms_fail(err, MS_ERR_USAGE, "several process ids were given: %s", text);

    pid_t pid = 0;
    if ((is_id && parse_pid(text, &pid, err) < 0) ||
        (*text == ':' && parse_port(text, &options->port, err) < 0))
        return -1;
    if (options->pid && pid && options->pid != pid)
        return ms_fail(err, MS_ERR_USAGE, "two process ids were given, %d and %d", options->pid,
                       pid);
    if (options->target || (options->pid && !pid))
        return ms_fail(err, MS_ERR_USAGE,
                       "'%s' is a second target; put words that go together in quotes", text);
    options->pid = pid;
    options->target = is_id ? NULL : ms_steal(text);
    return 0;
}

int ms_option_set_operand(enum ms_command_bit command, struct ms_options *options, const char *text,
                          struct ms_error *err)
{
    if (command == MS_FOR_PS)
        return ms_fail(err, MS_ERR_USAGE, "ps lists all Python processes, and takes no '%s'", text);
    bool is_file =
        command == MS_FOR_REPORT ||
        (command == MS_FOR_HEAP && text[strspn(text, "0123456789")] && ms_names_snapshot(text));
    if (!is_file)
        return ms_set_target((struct ms_option_use){.options = options, .text = text}, err);
    if (options->capture)
        return ms_fail(err, MS_ERR_USAGE, "two %s were given; --diff BASE compares them",
                       command == MS_FOR_HEAP ? "snapshots" : "captures");
    options->capture = text;
    return 0;
}

int ms_set_moment(struct ms_option_use use, struct ms_error *err)
{
    const char *problem = ms_parse_moment(use.text, use.field);
    if (problem)
        return ms_fail(err, MS_ERR_USAGE,
                       "'%s' is not a time: %s; give 90s from the start, -10m from the end, now, "
                       "03:00, 3pm or 2026-03-01T03:00",
                       use.text, problem);
    return 0;
}

static int check_filter_room(const struct ms_thread_filter *filter, struct ms_error *err)
{
    if (filter->thread_count + filter->process_count == MS_FILTERS_MAX)
        return ms_fail(err, MS_ERR_USAGE, "--thread and --process can be given %d times at most",
                       MS_FILTERS_MAX);
    return 0;
}

int ms_add_thread(struct ms_option_use use, struct ms_error *err)
{
    struct ms_thread_filter *filter = &use.options->selection.filter;
    if (check_filter_room(filter, err) < 0)
        return -1;
    filter->threads[filter->thread_count++] = use.text;
    return 0;
}

int ms_add_process(struct ms_option_use use, struct ms_error *err)
{
    struct ms_thread_filter *filter = &use.options->selection.filter;
    return check_filter_room(filter, err)
               ?: parse_pid(use.text, &filter->processes[filter->process_count++], err);
}

int ms_set_listen(struct ms_option_use use, struct ms_error *err)
{
    use.options->fleet.listens = true;
    return ms_endpoint_parse(use.text, &use.options->fleet.address, err);
}

int ms_add_label(struct ms_option_use use, struct ms_error *err)
{
    struct ms_ingest_options *push = &use.options->fleet.push;
    if (push->label_count == MS_LABELS_MAX)
        return ms_fail(err, MS_ERR_USAGE, "--label can be given %d times at most", MS_LABELS_MAX);
    push->labels[push->label_count++] = use.text;
    return 0;
}
