/* Writes a profile in pprof's gzipped protobuf format. One of the writers in formats.h. */
#include "memspy/base/buffer.h"
#include "memspy/base/pool.h"
#include "memspy/base/text.h"
#include "memspy/report/formats.h"
#include "memspy/report/label.h"
#include "memspy/report/report.h"
#include "report/pprof.pb-c.h"

#define MAPPING_ID 1
/* Addresses stay below this, since some readers take them as signed. */
#define ADDRESS_LIMIT ((uint64_t)1 << 62)
/*
 * Output is compressed in pieces of this size, to bound memory: each sample lists its whole stack,
 * so the output can be far larger than the profile.
 */
#define GZIP_MEMBER_SIZE ((size_t)32 << 20)

struct writer {
    FILE *out;
    const struct ms_report *report;
    const struct ms_profile *profile;
    struct ms_pool pool;
    struct ms_strings strings;
    struct ms_map string_ids;
    MS_VEC(char *) table;
    struct ms_map function_ids;
    MS_VEC(MsPprof__Function *) functions;
    ms_buffer bytes;
};

static int64_t string_id(struct writer *writer, const char *text)
{
    ms_autofree char *escaped = ms_escape(text ?: "", "");
    const char *kept = ms_intern(&writer->strings, escaped);
    struct ms_map_entry *entry = ms_map_put(&writer->string_ids, (uintptr_t)kept);
    if (!entry->number) {
        ms_vec_push(&writer->table, (char *)kept);
        entry->number = writer->table.count;
    }
    return (int64_t)entry->number - 1;
}

/* Writes one gzip member. Readers treat concatenated members as one stream. */
static void flush(struct writer *writer)
{
    ms_buffer_gzip(&writer->bytes);
    fwrite(writer->bytes.items, 1, writer->bytes.count, writer->out);
    ms_vec_free(&writer->bytes);
}

/* Appends a partial Profile. Protobuf readers merge concatenated messages. */
static void add_part(struct writer *writer, const MsPprof__Profile *part)
{
    ms_buffer *bytes = &writer->bytes;
    if (bytes->count >= GZIP_MEMBER_SIZE)
        flush(writer);
    size_t size = ms_pprof__profile__get_packed_size(part);
    ms_vec_reserve(bytes, bytes->count + size);
    bytes->count += ms_pprof__profile__pack(part, bytes->items + bytes->count);
}

static MsPprof__Label *label(struct writer *writer, const char *key, const char *value)
{
    MsPprof__Label *result = ms_pool_new(&writer->pool, MsPprof__Label, MS_PPROF__LABEL__INIT);
    result->key = string_id(writer, key);
    result->str = string_id(writer, value);
    return result;
}

struct labels {
    MsPprof__Label *each[3];
    size_t count;
};

static struct labels thread_labels(struct writer *writer, const struct ms_thread *thread)
{
    struct labels labels = {0};
    if (!writer->report->is_for_fleet) {
        pid_t process = writer->profile->processes.items[thread->process].pid;
        ms_autofree char *pid = ms_format("%d", process);
        ms_autofree char *tid = ms_format("%d", thread->tid);
        labels.each[labels.count++] = label(writer, "pid", pid);
        labels.each[labels.count++] = label(writer, "thread_id", tid);
    }
    const char *name = thread->name ?: thread->kernel_name;
    if (name)
        labels.each[labels.count++] = label(writer, "thread_name", name);
    return labels;
}

static size_t value_count(const struct ms_report *report)
{
    return report->view == MS_VIEW_PEAK ? 1 : 2;
}

/*
 * Sets a sample's two values. Memory has both allocated and held bytes, as in Go's heap profiles;
 * every stack that holds memory is among those that allocated.
 */
static void fill_values(const struct ms_report *report, const struct ms_tally *tally,
                        int64_t values[2])
{
    bool is_time = report->view == MS_VIEW_TIME;
    values[0] = (int64_t)(is_time ? ms_sample_count(&report->profile->recording, tally->weight)
                                  : tally->weight);
    values[1] =
        (int64_t)(is_time ? tally->weight
                          : ms_tallies_find(&report->estimate->held, tally->thread, tally->stack));
}

static void add_samples(struct writer *writer)
{
    const struct ms_profile *profile = writer->profile;
    const struct ms_stack_node *nodes = profile->stacks.nodes.items;
    struct labels *labels = ms_pool_take(&writer->pool, profile->threads.count * sizeof(*labels));
    for (size_t i = 0; i < profile->threads.count; i++)
        labels[i] = thread_labels(writer, &profile->threads.items[i]);

    ms_ids locations = {0};
    const struct ms_report *report = writer->report;
    ms_vec_each(tally, report->view == MS_VIEW_HELD ? &report->estimate->allocated
                                                    : ms_report_tallies(report)) {
        int64_t values[2];
        fill_values(report, tally, values);
        if (!values[0] && !values[1])
            continue;
        locations.count = 0;
        for (uint32_t at = tally->stack; at != MS_EMPTY_STACK; at = nodes[at].caller)
            ms_vec_push(&locations, nodes[at].frame + 1);
        MsPprof__Sample sample = MS_PPROF__SAMPLE__INIT;
        sample.n_location_id = locations.count;
        sample.location_id = locations.items;
        sample.n_value = value_count(report);
        sample.value = values;
        sample.n_label = labels[tally->thread].count;
        sample.label = labels[tally->thread].each;
        MsPprof__Profile part = MS_PPROF__PROFILE__INIT;
        part.n_sample = 1;
        part.sample = (MsPprof__Sample *[]){&sample};
        add_part(writer, &part);
    }
    ms_vec_free(&locations);
}

/*
 * Returns the id of @frame's function. It gets no system_name, or pprof would take <module> for a
 * C++ template and strip it to nothing.
 */
static uint64_t function_id(struct writer *writer, const struct ms_frame *frame)
{
    int64_t name = string_id(writer, frame->function);
    int64_t file = string_id(writer, frame->file ?: frame->module);
    struct ms_map_entry *entry =
        ms_map_put(&writer->function_ids, (uint64_t)name << 32 | (uint64_t)file);
    if (!entry->number) {
        MsPprof__Function *function =
            ms_pool_new(&writer->pool, MsPprof__Function, MS_PPROF__FUNCTION__INIT);
        ms_vec_push(&writer->functions, function);
        function->id = entry->number = writer->functions.count;
        function->name = name;
        function->filename = file;
    }
    return entry->number;
}

/*
 * Returns an address that depends only on what @frame says, and so is the same in every file.
 * Grafana Alloy tells stacks apart by their addresses alone when it subtracts one file from
 * another.
 */
static uint64_t address_of(const struct ms_frame *frame)
{
    const char *texts[] = {frame->function ?: "", frame->file ?: "", frame->module ?: ""};
    uint64_t hash = ms_hash_pair((uint64_t)frame->line, frame->kind * 2 + frame->inlined);
    for (size_t i = 0; i < MS_COUNT(texts); i++)
        hash = ms_hash_pair(hash, ms_hash_bytes(texts[i], strlen(texts[i])));
    return 1 + hash % (ADDRESS_LIMIT - 1);
}

static void fill_locations(struct writer *writer, MsPprof__Profile *message)
{
    struct ms_pool *pool = &writer->pool;
    ms_pool_repeat(pool, message, location, writer->profile->frames.count);
    for (size_t i = 0; i < message->n_location; i++) {
        const struct ms_frame *frame = &writer->profile->frames.items[i];
        MsPprof__Location *location = message->location[i] =
            ms_pool_new(pool, MsPprof__Location, MS_PPROF__LOCATION__INIT);
        location->id = i + 1;
        location->mapping_id = MAPPING_ID;
        location->address = address_of(frame);
        ms_pool_repeat(pool, location, line, 1);
        location->line[0] = ms_pool_new(pool, MsPprof__Line, MS_PPROF__LINE__INIT);
        location->line[0]->function_id = function_id(writer, frame);
        location->line[0]->line = frame->line;
    }
    message->n_function = writer->functions.count;
    message->function = writer->functions.items;

    /* The has_* flags tell pprof not to look for a binary. */
    ms_pool_repeat(pool, message, mapping, 1);
    MsPprof__Mapping *mapping = message->mapping[0] =
        ms_pool_new(pool, MsPprof__Mapping, MS_PPROF__MAPPING__INIT);
    mapping->id = MAPPING_ID;
    mapping->memory_limit = ADDRESS_LIMIT;
    mapping->has_functions = mapping->has_filenames = true;
    mapping->has_line_numbers = mapping->has_inline_frames = true;
}

static MsPprof__ValueType *value_type(struct writer *writer, const char *type, const char *unit)
{
    MsPprof__ValueType *result =
        ms_pool_new(&writer->pool, MsPprof__ValueType, MS_PPROF__VALUE_TYPE__INIT);
    result->type = string_id(writer, type);
    result->unit = string_id(writer, unit);
    return result;
}

static void fill_types(struct writer *writer, MsPprof__Profile *message)
{
    const struct ms_recording *recording = &writer->profile->recording;
    enum ms_view view = writer->report->view;
    MsPprof__ValueType **types =
        ms_pool_repeat(&writer->pool, message, sample_type, value_count(writer->report));
    if (view == MS_VIEW_TIME) {
        types[0] = value_type(writer, "samples", "count");
        types[1] = value_type(writer, ms_mode_name(recording->mode), "nanoseconds");
        message->period_type = types[1];
        message->period = (int64_t)recording->period;
    } else {
        types[0] = value_type(writer, view == MS_VIEW_PEAK ? "peak_space" : "alloc_space", "bytes");
        if (view != MS_VIEW_PEAK)
            types[1] = value_type(writer, "inuse_space", "bytes");
        message->period_type = value_type(writer, "space", "bytes");
        message->period = 1;
        message->default_sample_type = types[view == MS_VIEW_HELD]->type;
    }
}

static void add_the_rest(struct writer *writer)
{
    const struct ms_recording *recording = &writer->profile->recording;
    MsPprof__Profile message = MS_PPROF__PROFILE__INIT;
    fill_types(writer, &message);
    message.time_nanos = (int64_t)recording->start;
    message.duration_nanos = (int64_t)recording->stats.time;
    ms_autofree char *title =
        writer->report->is_for_fleet ? NULL : ms_profile_title(writer->profile);
    message.n_comment = title != NULL;
    message.comment = (int64_t[]){string_id(writer, title)};
    fill_locations(writer, &message);
    message.n_string_table = writer->table.count;
    message.string_table = writer->table.items;
    add_part(writer, &message);
}

void ms_write_pprof(FILE *out, const struct ms_report *report)
{
    struct writer writer = {.out = out, .report = report, .profile = report->profile};
    string_id(&writer, "");
    add_samples(&writer);
    add_the_rest(&writer);
    flush(&writer);

    ms_pool_free(&writer.pool);
    ms_strings_free(&writer.strings);
    ms_map_free(&writer.string_ids);
    ms_vec_free(&writer.table);
    ms_map_free(&writer.function_ids);
    ms_vec_free(&writer.functions);
}
