#include "memspy/heap/snapshot_file.h"

#include <jansson.h>
#include <limits.h>
#include <stddef.h>
#include <string.h>
#include <zstd.h>

#include "memspy/base/text.h"
#include "memspy/heap/json_stream.h"

#define MAGIC "\x89MSPYHEAP\r\n\x1a"
#define MAGIC_SIZE (sizeof(MAGIC) - 1)
#define HEADER_SIZE (MAGIC_SIZE + sizeof(uint32_t))
#define UNPACKED_SIZE_MAX ((size_t)256 << 20)
/* The largest count or size in a file. Sums and differences of these still fit in 64 bits. */
#define AMOUNT_MAX (INT64_C(1) << 50)
#define DEPTH_MAX 128
#define TEXT_SIZE_MAX (64 << 10)
#define PATH_SIZE_MAX (128 << 10)

/*
 * Compression lets a few bytes claim gigabytes, so each limit is a base plus so much for each byte
 * of the file. docs/heap.md has them.
 */
#define UNPACKED_LIMIT(file_size) MS_MIN((16 << 20) + 1024 * (file_size), UNPACKED_SIZE_MAX)
#define VALUES_LIMIT(file_size) (250000 + 32 * (file_size))
#define PATHS_LIMIT(file_size) ((16 << 20) + 4096 * (file_size))

/* One table describes each struct, for writing and for reading. */
struct column {
    const char *name;
    enum {
        TEXT,
        OPTIONAL_TEXT,
        AMOUNT,
        DATE,
        NUMBER,
        FLAG
    } kind;
    bool is_optional; /* it is written only if it is not 0 or false, and older files lack it */
    size_t offset;
};

/* The keys are a part of the stored format, and must not follow a member that is renamed. */
#define COLUMN(key, type, member, kind)                 \
    {                                                   \
        key, kind, false, offsetof(struct type, member) \
    }
#define OPTIONAL_COLUMN(key, type, member, kind)       \
    {                                                  \
        key, kind, true, offsetof(struct type, member) \
    }
#define RESIDENT_COLUMN(key, member) COLUMN(key, ms_resident, member, AMOUNT),

static const struct column snapshot_columns[] = {
    COLUMN("pid", ms_heap_snapshot, pid, NUMBER),
    COLUMN("command", ms_heap_snapshot, command, TEXT),
    COLUMN("python_version", ms_heap_snapshot, python_version, TEXT),
    COLUMN("host", ms_heap_snapshot, host, TEXT),
    COLUMN("date", ms_heap_snapshot, date, DATE),
    COLUMN("pause", ms_heap_snapshot, pause, AMOUNT),
    COLUMN("stopped_threads", ms_heap_snapshot, stopped_threads, AMOUNT),
    COLUMN("copied", ms_heap_snapshot, copied, AMOUNT),
    COLUMN("copy_time", ms_heap_snapshot, copy_time, AMOUNT),
    COLUMN("analysis_time", ms_heap_snapshot, analysis_time, AMOUNT),
    COLUMN("is_approximate", ms_heap_snapshot, is_approximate, FLAG),
    COLUMN("is_partial", ms_heap_snapshot, is_partial, FLAG),
    COLUMN("has_strings", ms_heap_snapshot, has_strings, FLAG),
    COLUMN("objects", ms_heap_snapshot, objects, AMOUNT),
    COLUMN("was_searched_for_leaks", ms_heap_snapshot, was_searched_for_leaks, FLAG),
    OPTIONAL_COLUMN("proportional", ms_heap_snapshot, proportional, AMOUNT),
    {0},
};
static const struct column resident_columns[] = {MS_RESIDENT_PARTS(RESIDENT_COLUMN){0}};
static const struct column note_columns[] = {{.name = "text", .kind = TEXT, .offset = 0}, {0}};
static const struct column type_columns[] = {
    COLUMN("name", ms_type_total, name, TEXT),
    COLUMN("count", ms_type_total, count, AMOUNT),
    COLUMN("bytes", ms_type_total, bytes, AMOUNT),
    {0},
};
static const struct column chain_columns[] = {
    COLUMN("parent", ms_chain, parent, NUMBER),
    COLUMN("step", ms_chain, step, TEXT),
    COLUMN("type", ms_chain, type, TEXT),
    COLUMN("count", ms_chain, count, AMOUNT),
    COLUMN("bytes", ms_chain, bytes, AMOUNT),
    COLUMN("is_inner_part", ms_chain, is_inner_part, FLAG),
    COLUMN("repeats", ms_chain, repeats, FLAG),
    OPTIONAL_COLUMN("is_guessed", ms_chain, is_guessed, FLAG),
    {0},
};
static const struct column retainer_columns[] = {
    COLUMN("parent", ms_retainer, parent, NUMBER),
    COLUMN("chain", ms_retainer, chain, NUMBER),
    COLUMN("count", ms_retainer, count, AMOUNT),
    COLUMN("bytes", ms_retainer, bytes, AMOUNT),
    OPTIONAL_COLUMN("native", ms_retainer, native, AMOUNT),
    OPTIONAL_COLUMN("estimated", ms_retainer, estimated, AMOUNT),
    {0},
};
static const struct column suspect_columns[] = {
    COLUMN("kind", ms_suspect, kind, NUMBER),
    COLUMN("confidence", ms_suspect, confidence, NUMBER),
    COLUMN("type", ms_suspect, type, TEXT),
    COLUMN("ring", ms_suspect, cycle, OPTIONAL_TEXT),
    COLUMN("count", ms_suspect, count, AMOUNT),
    COLUMN("bytes", ms_suspect, bytes, AMOUNT),
    {0},
};
static const struct column function_columns[] = {
    COLUMN("name", ms_suspect_function, name, TEXT),
    COLUMN("file", ms_suspect_function, file, TEXT),
    COLUMN("count", ms_suspect_function, count, AMOUNT),
    {0},
};
static const struct column arena_columns[] = {
    COLUMN("kind", ms_arena, kind, NUMBER),
    COLUMN("count", ms_arena, count, AMOUNT),
    COLUMN("bytes", ms_arena, bytes, AMOUNT),
    COLUMN("free", ms_arena, free, AMOUNT),
    {0},
};
static const struct column process_columns[] = {
    COLUMN("pid", ms_member_process, pid, NUMBER),
    COLUMN("command", ms_member_process, command, TEXT),
    COLUMN("objects", ms_member_process, objects, AMOUNT),
    COLUMN("resident", ms_member_process, resident, AMOUNT),
    COLUMN("shared", ms_member_process, shared, AMOUNT),
    COLUMN("pause", ms_member_process, pause, AMOUNT),
    COLUMN("is_approximate", ms_member_process, is_approximate, FLAG),
    COLUMN("is_partial", ms_member_process, is_partial, FLAG),
    {0},
};
static const struct column holder_columns[] = {
    COLUMN("path", ms_member_holder, path, TEXT),
    COLUMN("type", ms_member_holder, type, TEXT),
    COLUMN("count", ms_member_holder, count, AMOUNT),
    COLUMN("bytes", ms_member_holder, bytes, AMOUNT),
    {0},
};

static json_t *encode_value(const void *place, const struct column *column)
{
    switch (column->kind) {
    case TEXT:
    case OPTIONAL_TEXT:
        return *(const char *const *)place ? json_string(*(const char *const *)place) : json_null();
    case NUMBER:
        return json_integer(*(const uint32_t *)place);
    case FLAG:
        return json_boolean(*(const bool *)place);
    case DATE:
        return json_integer(*(const int64_t *)place);
    default:
        return json_integer((json_int_t)MS_MIN(*(const uint64_t *)place, (uint64_t)AMOUNT_MAX));
    }
}

static json_t *encode(const void *record, const struct column *columns)
{
    json_t *object = json_object();
    for (const struct column *column = columns; column->name; column++) {
        json_t *value = encode_value((const char *)record + column->offset, column);
        if (!column->is_optional || json_is_true(value) || json_integer_value(value))
            json_object_set(object, column->name, value);
        json_decref(value);
    }
    return object;
}

static json_t *encode_all(const void *items, size_t count, size_t item_size,
                          const struct column *columns)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, encode((const char *)items + i * item_size, columns));
    return array;
}

#define ENCODE_LIST(object, key, owner, list, columns)                       \
    json_object_set_new(object, key,                                         \
                        encode_all((owner)->list.items, (owner)->list.count, \
                                   sizeof(*(owner)->list.items), columns))

void ms_heap_snapshot_write(FILE *out, const struct ms_heap_snapshot *snapshot)
{
    json_t *root = encode(snapshot, snapshot_columns);
    json_object_set_new(root, "resident", encode(&snapshot->resident, resident_columns));
    ENCODE_LIST(root, "notes", snapshot, notes, note_columns);
    ENCODE_LIST(root, "types", snapshot, types, type_columns);
    ENCODE_LIST(root, "chains", snapshot, chains, chain_columns);
    ENCODE_LIST(root, "holdings", snapshot, retainers, retainer_columns);
    json_object_set_new(root, "shared", encode(&snapshot->shared, resident_columns));
    ENCODE_LIST(root, "arenas", snapshot, arenas, arena_columns);
    /* Leaked blocks have a list of their own, since a reader refuses a kind that it does not know.
     */
    json_object_set_new(root, "suspects", json_array());
    json_object_set_new(root, "leaked_blocks", json_array());
    ms_vec_each(suspect, &snapshot->suspects) {
        json_t *item = encode(suspect, suspect_columns);
        ENCODE_LIST(item, "functions", suspect, functions, function_columns);
        json_array_append_new(
            json_object_get(root, suspect->kind == MS_SUSPECT_BLOCK ? "leaked_blocks" : "suspects"),
            item);
    }
    ENCODE_LIST(root, "processes", snapshot, processes, process_columns);
    for (size_t i = 0; i < snapshot->processes.count; i++)
        ENCODE_LIST(json_array_get(json_object_get(root, "processes"), i), "holders",
                    &snapshot->processes.items[i], holders, holder_columns);
    ms_autofree char *text = json_dumps(root, JSON_COMPACT);
    json_decref(root);

    ZSTD_CCtx *compressor = ZSTD_createCCtx();
    if (!text || !compressor)
        ms_out_of_memory();
    size_t size = ZSTD_compressBound(strlen(text));
    ms_autofree char *packed = ms_alloc(size);
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
    size = ZSTD_compress2(compressor, packed, size, text, strlen(text));
    ZSTD_freeCCtx(compressor);
    if (ZSTD_isError(size))
        ms_out_of_memory();
    fputs(MAGIC, out);
    fwrite(&(uint32_t){MS_HEAP_SNAPSHOT_VERSION}, sizeof(uint32_t), 1, out);
    fwrite(packed, 1, size, out);
}

struct decoder {
    struct ms_heap_snapshot *snapshot;
    struct ms_json_stream stream;
    size_t file_size;
    uint64_t values;   /* JSON values read so far */
    const char *fault; /* the name of the first thing that is wrong */
};

static int refuse_excess(uint64_t limit, const char *what, size_t file_size, struct ms_error *err)
{
    return ms_fail(err, MS_ERR_BAD_FILE,
                   "is not as memspy writes snapshots: it has more than %s %s, which is the limit "
                   "for a file of %s",
                   ms_count_text(limit).text, what, ms_size_text(file_size).text);
}

static bool can_go_on(const struct decoder *decoder)
{
    return !decoder->fault && decoder->values <= VALUES_LIMIT(decoder->file_size) &&
           decoder->snapshot->strings.bytes <= UNPACKED_LIMIT(decoder->file_size);
}

/* NOLINTNEXTLINE(misc-no-recursion): Jansson bounds the depth */
static uint64_t count_values(json_t *value)
{
    uint64_t count = 1;
    for (size_t i = 0; i < json_array_size(value); i++)
        count += count_values(json_array_get(value, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        count += count_values(json_object_iter_value(at));
    return count;
}

static json_t *read_value(struct decoder *decoder)
{
    json_t *value = ms_json_stream_value(&decoder->stream);
    decoder->values += count_values(value);
    return value;
}

static bool decode_value(struct decoder *decoder, const json_t *value, void *place,
                         const struct column *column)
{
    json_int_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    switch (column->kind) {
    case TEXT:
    case OPTIONAL_TEXT:
        if (!json_is_string(value) || json_string_length(value) > TEXT_SIZE_MAX)
            return column->kind == OPTIONAL_TEXT && json_is_null(value);
        *(const char **)place = ms_heap_snapshot_text(decoder->snapshot, json_string_value(value));
        return true;
    case NUMBER:
        *(uint32_t *)place = (uint32_t)number;
        return number >= 0 && number <= INT_MAX;
    case FLAG:
        *(bool *)place = json_is_true(value);
        return json_is_boolean(value);
    default:
        *(uint64_t *)place = (uint64_t)number;
        return number >= 0 && (number <= AMOUNT_MAX || column->kind == DATE);
    }
}

static void decode(struct decoder *decoder, const json_t *object, void *record,
                   const struct column *columns)
{
    for (const struct column *column = columns; column->name && !decoder->fault; column++) {
        const json_t *value = json_object_get(object, column->name);
        if ((value || !column->is_optional) &&
            !decode_value(decoder, value, (char *)record + column->offset, column))
            decoder->fault = column->name;
    }
}

#define DECODE_ITEM(decoder, object, list, columns)   \
    do {                                              \
        ms_vec_reserve(list, (list)->count + 1);      \
        void *item = &(list)->items[(list)->count++]; \
        memset(item, 0, sizeof(*(list)->items));      \
        decode(decoder, object, item, columns);       \
    } while (0)

/* Decodes an item of @list, and the list @inner that it has under @key. */
#define DECODE_NESTED(decoder, object, list, columns, key, inner, inner_columns)      \
    do {                                                                              \
        DECODE_ITEM(decoder, object, list, columns);                                  \
        const json_t *items = json_object_get(object, key);                           \
        if (!json_is_array(items))                                                    \
            (decoder)->fault = (decoder)->fault ?: (key);                             \
        for (size_t i = 0; i < json_array_size(items) && !(decoder)->fault; i++)      \
            DECODE_ITEM(decoder, json_array_get(items, i), &ms_vec_last(list)->inner, \
                        inner_columns);                                               \
    } while (0)

/* Decodes one item of @list. Items of unknown lists are ignored. */
static void decode_item(struct decoder *decoder, const char *list, const json_t *object)
{
    struct ms_heap_snapshot *snapshot = decoder->snapshot;
    if (strcmp(list, "notes") == 0)
        DECODE_ITEM(decoder, object, &snapshot->notes, note_columns);
    else if (strcmp(list, "types") == 0)
        DECODE_ITEM(decoder, object, &snapshot->types, type_columns);
    else if (strcmp(list, "chains") == 0)
        DECODE_ITEM(decoder, object, &snapshot->chains, chain_columns);
    else if (strcmp(list, "holdings") == 0)
        DECODE_ITEM(decoder, object, &snapshot->retainers, retainer_columns);
    else if (strcmp(list, "arenas") == 0)
        DECODE_ITEM(decoder, object, &snapshot->arenas, arena_columns);
    else if (strcmp(list, "suspects") == 0 || strcmp(list, "leaked_blocks") == 0)
        DECODE_NESTED(decoder, object, &snapshot->suspects, suspect_columns, "functions", functions,
                      function_columns);
    else if (strcmp(list, "processes") == 0)
        DECODE_NESTED(decoder, object, &snapshot->processes, process_columns, "holders", holders,
                      holder_columns);
}

/* Reads a member's value. A list is decoded item by item, and an empty array is returned. */
static json_t *read_member(struct decoder *decoder, const char *name)
{
    struct ms_json_stream *stream = &decoder->stream;
    if (!ms_json_stream_take(stream, '['))
        return read_value(decoder);
    for (size_t i = 0; can_go_on(decoder) && ms_json_stream_has_item(stream, ']', i); i++) {
        json_t *item = read_value(decoder);
        if (item)
            decode_item(decoder, name, item);
        json_decref(item);
    }
    return json_array();
}

static const char *const list_names[] = {"notes", "types", "chains", "holdings", "suspects"};

/* Returns what decode_root will need of a member, or NULL. Takes ownership of @value. */
static json_t *keep_member(struct decoder *decoder, const char *name, json_t *value)
{
    bool is_kept = false;
    for (const struct column *column = snapshot_columns; column->name; column++)
        is_kept |= strcmp(name, column->name) == 0 && !json_is_object(value);
    for (size_t i = 0; i < MS_COUNT(list_names); i++)
        is_kept |= strcmp(name, list_names[i]) == 0 && json_is_array(value);
    if (is_kept)
        return value;
    bool is_resident = value && strcmp(name, "resident") == 0;
    if (is_resident)
        decode(decoder, value, &decoder->snapshot->resident, resident_columns);
    if (value && strcmp(name, "shared") == 0)
        decode(decoder, value, &decoder->snapshot->shared, resident_columns);
    json_decref(value);
    return is_resident ? json_true() : NULL;
}

static void read_members(struct decoder *decoder, json_t *root)
{
    struct ms_json_stream *stream = &decoder->stream;
    ms_json_stream_expect(stream, '{');
    for (size_t i = 0; can_go_on(decoder) && ms_json_stream_has_item(stream, '}', i); i++) {
        json_t *key = read_value(decoder);
        const char *name = json_string_value(key);
        stream->is_malformed |= !name;
        json_t *kept = name && ms_json_stream_expect(stream, ':')
                           ? keep_member(decoder, name, read_member(decoder, name))
                           : NULL;
        if (kept)
            json_object_set_new(root, name, kept);
        json_decref(key);
    }
}

static void decode_root(struct decoder *decoder, const json_t *root)
{
    decode(decoder, root, decoder->snapshot, snapshot_columns);
    if (!json_object_get(root, "resident"))
        decoder->fault = decoder->fault ?: "resident";
    for (size_t i = 0; i < MS_COUNT(list_names); i++) {
        if (!json_object_get(root, list_names[i]))
            decoder->fault = decoder->fault ?: list_names[i];
    }
}

/*
 * Whether @items form a tree of at most DEPTH_MAX levels. Each starts with the index of its parent,
 * which must be lower than its own.
 */
static bool is_shallow_tree(const void *items, size_t count, size_t item_size)
{
    ms_autofree uint8_t *depths = ms_alloc(count);
    for (size_t i = 0; i < count; i++) {
        uint32_t parent = *(const uint32_t *)((const char *)items + i * item_size);
        if (i ? parent >= i || (depths[i] = depths[parent] + 1) > DEPTH_MAX : parent)
            return false;
    }
    return count;
}

static const char *find_contradiction(const struct ms_heap_snapshot *snapshot)
{
    if (!is_shallow_tree(snapshot->chains.items, snapshot->chains.count, sizeof(struct ms_chain)) ||
        snapshot->chains.items[0].is_inner_part)
        return "chains";
    if (!is_shallow_tree(snapshot->retainers.items, snapshot->retainers.count,
                         sizeof(struct ms_retainer)))
        return "holdings";
    ms_autofree uint64_t *in_children = ms_alloc(snapshot->retainers.count * sizeof(uint64_t));
    for (size_t i = 0; i < snapshot->retainers.count; i++) {
        const struct ms_retainer *retainer = &snapshot->retainers.items[i];
        in_children[retainer->parent] += i ? retainer->bytes : 0;
        if (retainer->chain >= snapshot->chains.count ||
            in_children[retainer->parent] > snapshot->retainers.items[retainer->parent].bytes)
            return "holdings";
    }
    uint64_t total = 0;
    ms_vec_each(type, &snapshot->types) {
        if ((total += type->bytes + type->count) >> 56)
            return "types";
    }
    ms_vec_each(suspect, &snapshot->suspects) {
        if (suspect->kind >= MS_SUSPECT_KIND_COUNT || suspect->confidence >= MS_CONFIDENCE_COUNT)
            return "suspects";
    }
    ms_vec_each(arena, &snapshot->arenas) {
        if (arena->kind >= MS_ARENA_KIND_COUNT)
            return "arenas";
    }
    ms_vec_each(process, &snapshot->processes) {
        if (process->shared > process->resident)
            return "processes";
    }
#define CHECK_PART(key, member)                              \
    if (snapshot->shared.member > snapshot->resident.member) \
        return "shared";
    MS_RESIDENT_PARTS(CHECK_PART)
#undef CHECK_PART
    return NULL;
}

/* Bounds the total text of the chains, since reports print each with all the steps before it. */
static int check_paths(const struct ms_heap_snapshot *snapshot, size_t file_size,
                       struct ms_error *err)
{
    ms_autofree uint32_t *sizes = ms_alloc(snapshot->chains.count * sizeof(*sizes));
    uint64_t total = 0;
    for (size_t i = 1; i < snapshot->chains.count; i++) {
        const struct ms_chain *chain = &snapshot->chains.items[i];
        sizes[i] = sizes[chain->parent] + (uint32_t)strlen(chain->step);
        total += sizes[i];
        if (sizes[i] > PATH_SIZE_MAX)
            return refuse_excess(PATH_SIZE_MAX, "bytes in one path", file_size, err);
    }
    return total > PATHS_LIMIT(file_size)
               ? refuse_excess(PATHS_LIMIT(file_size), "bytes of paths", file_size, err)
               : 0;
}

static int decode_stream(struct decoder *decoder, struct ms_error *err)
{
    struct ms_json_stream *stream = &decoder->stream;
    size_t file_size = decoder->file_size;
    json_t *root = json_object();
    read_members(decoder, root);
    bool has_read_all = can_go_on(decoder);
    if (has_read_all)
        decode_root(decoder, root);
    json_decref(root);
    if (decoder->values > VALUES_LIMIT(file_size))
        return refuse_excess(VALUES_LIMIT(file_size), "values", file_size, err);
    if (decoder->snapshot->strings.bytes > UNPACKED_LIMIT(file_size))
        return refuse_excess(UNPACKED_LIMIT(file_size), "bytes of names", file_size, err);

    ms_json_stream_finish(stream);
    if (stream->damage)
        return ms_fail(err, MS_ERR_DAMAGED, "is cut short or damaged: %s", stream->damage);
    if (has_read_all && stream->is_malformed)
        return ms_fail(err, MS_ERR_DAMAGED,
                       "is damaged: its contents are not a JSON object with items of up to %s",
                       ms_size_text(MS_JSON_VALUE_SIZE_MAX).text);
    const char *fault = decoder->fault ?: find_contradiction(decoder->snapshot);
    return fault ? ms_fail(err, MS_ERR_DAMAGED, "is damaged: something is wrong with \"%s\"", fault)
                 : check_paths(decoder->snapshot, file_size, err);
}

static int decode_source(struct ms_bytes source, bool is_compressed, struct ms_heap_snapshot *ret,
                         struct ms_error *err)
{
    struct decoder decoder = {.snapshot = ret, .file_size = HEADER_SIZE + source.size};
    *ret = (struct ms_heap_snapshot){0};
    ms_json_stream_open(&decoder.stream, source, is_compressed);
    int result = decode_stream(&decoder, err);
    ms_json_stream_close(&decoder.stream);
    return result;
}

int ms_heap_snapshot_decode(struct ms_bytes json, struct ms_heap_snapshot *ret,
                            struct ms_error *err)
{
    return decode_source(json, false, ret, err);
}

bool ms_starts_like_heap_snapshot(struct ms_bytes file)
{
    return file.size >= MAGIC_SIZE && memcmp(file.data, MAGIC, MAGIC_SIZE) == 0;
}

int ms_heap_snapshot_read(struct ms_bytes file, struct ms_heap_snapshot *ret, struct ms_error *err)
{
    uint32_t version;
    *ret = (struct ms_heap_snapshot){0};
    if (!ms_starts_like_heap_snapshot(file))
        return ms_fail(err, MS_ERR_BAD_FILE, "is not a heap snapshot");
    if (file.size < HEADER_SIZE)
        return ms_fail(err, MS_ERR_DAMAGED, "is cut short");
    memcpy(&version, file.data + MAGIC_SIZE, sizeof(version));
    if (version != MS_HEAP_SNAPSHOT_VERSION)
        return ms_fail(err, MS_ERR_UNSUPPORTED,
                       "is a snapshot of version %u, and this memspy reads up to %d", version,
                       MS_HEAP_SNAPSHOT_VERSION);

    struct ms_bytes packed = {file.data + HEADER_SIZE, file.size - HEADER_SIZE};
    unsigned long long size = ZSTD_getFrameContentSize(packed.data, packed.size);
    if (size == ZSTD_CONTENTSIZE_UNKNOWN || size == ZSTD_CONTENTSIZE_ERROR)
        return ms_fail(err, MS_ERR_DAMAGED, "is cut short or damaged");
    if (size > UNPACKED_LIMIT(file.size))
        return refuse_excess(UNPACKED_LIMIT(file.size), "bytes when unpacked", file.size, err);
    return decode_source(packed, true, ret, err);
}
