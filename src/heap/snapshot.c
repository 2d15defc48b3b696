#include "memspy/heap/snapshot.h"

#include <jansson.h>
#include <limits.h>
#include <stddef.h>
#include <string.h>
#include <zstd.h>

#define MAGIC "\x89MSPYHEAP\r\n\x1a"
#define MAGIC_SIZE (sizeof(MAGIC) - 1)
#define HEADER_SIZE (MAGIC_SIZE + sizeof(uint32_t))
#define UNPACKED_SIZE_MAX ((size_t)256 << 20)
/* Sums of such numbers, and their differences, still fit. */
#define AMOUNT_MAX (INT64_C(1) << 50)
#define DEPTH_MAX 128
#define TEXT_SIZE_MAX (64 << 10)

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
    size_t offset;
};

#define COLUMN(type, name, kind)                 \
    {                                            \
#name, kind, offsetof(struct type, name) \
    }
#define RESIDENT_COLUMN(name) COLUMN(ms_resident, name, AMOUNT),

static const struct column census_columns[] = {
    COLUMN(ms_census, pid, NUMBER),
    COLUMN(ms_census, command, TEXT),
    COLUMN(ms_census, python_version, TEXT),
    COLUMN(ms_census, host, TEXT),
    COLUMN(ms_census, date, DATE),
    COLUMN(ms_census, pause, AMOUNT),
    COLUMN(ms_census, stopped_threads, AMOUNT),
    COLUMN(ms_census, copied, AMOUNT),
    COLUMN(ms_census, copy_time, AMOUNT),
    COLUMN(ms_census, analysis_time, AMOUNT),
    COLUMN(ms_census, is_approximate, FLAG),
    COLUMN(ms_census, is_partial, FLAG),
    COLUMN(ms_census, has_strings, FLAG),
    COLUMN(ms_census, objects, AMOUNT),
    COLUMN(ms_census, was_searched_for_leaks, FLAG),
    {0},
};
static const struct column resident_columns[] = {MS_RESIDENT_PARTS(RESIDENT_COLUMN){0}};
static const struct column note_columns[] = {{"text", TEXT, 0}, {0}};
static const struct column type_columns[] = {
    COLUMN(ms_type_total, name, TEXT),
    COLUMN(ms_type_total, count, AMOUNT),
    COLUMN(ms_type_total, bytes, AMOUNT),
    {0},
};
static const struct column chain_columns[] = {
    COLUMN(ms_chain, parent, NUMBER), COLUMN(ms_chain, step, TEXT),
    COLUMN(ms_chain, type, TEXT),     COLUMN(ms_chain, count, AMOUNT),
    COLUMN(ms_chain, bytes, AMOUNT),  COLUMN(ms_chain, is_inner_part, FLAG),
    COLUMN(ms_chain, repeats, FLAG),  {0},
};
static const struct column holding_columns[] = {
    COLUMN(ms_holding, parent, NUMBER),
    COLUMN(ms_holding, chain, NUMBER),
    COLUMN(ms_holding, count, AMOUNT),
    COLUMN(ms_holding, bytes, AMOUNT),
    {0},
};
static const struct column suspect_columns[] = {
    COLUMN(ms_suspect, kind, NUMBER),
    COLUMN(ms_suspect, confidence, NUMBER),
    COLUMN(ms_suspect, type, TEXT),
    COLUMN(ms_suspect, ring, OPTIONAL_TEXT),
    COLUMN(ms_suspect, count, AMOUNT),
    COLUMN(ms_suspect, bytes, AMOUNT),
    {0},
};
static const struct column function_columns[] = {
    COLUMN(ms_suspect_function, name, TEXT),
    COLUMN(ms_suspect_function, file, TEXT),
    COLUMN(ms_suspect_function, count, AMOUNT),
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
    for (const struct column *column = columns; column->name; column++)
        json_object_set_new(object, column->name,
                            encode_value((const char *)record + column->offset, column));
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

#define ENCODE_LIST(object, owner, list, columns)                            \
    json_object_set_new(object, #list,                                       \
                        encode_all((owner)->list.items, (owner)->list.count, \
                                   sizeof(*(owner)->list.items), columns))

void ms_heap_snapshot_write(FILE *out, const struct ms_census *census)
{
    json_t *root = encode(census, census_columns);
    json_object_set_new(root, "resident", encode(&census->resident, resident_columns));
    ENCODE_LIST(root, census, notes, note_columns);
    ENCODE_LIST(root, census, types, type_columns);
    ENCODE_LIST(root, census, chains, chain_columns);
    ENCODE_LIST(root, census, holdings, holding_columns);
    ENCODE_LIST(root, census, suspects, suspect_columns);
    for (size_t i = 0; i < census->suspects.count; i++)
        ENCODE_LIST(json_array_get(json_object_get(root, "suspects"), i),
                    &census->suspects.items[i], functions, function_columns);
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
    struct ms_census *census;
    const char *fault; /* the name of the first thing that is wrong */
};

static bool decode_value(struct decoder *decoder, const json_t *value, void *place,
                         const struct column *column)
{
    json_int_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    switch (column->kind) {
    case TEXT:
    case OPTIONAL_TEXT:
        if (!json_is_string(value) || json_string_length(value) > TEXT_SIZE_MAX)
            return column->kind == OPTIONAL_TEXT && json_is_null(value);
        *(const char **)place = ms_census_text(decoder->census, json_string_value(value));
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
        if (!decode_value(decoder, json_object_get(object, column->name),
                          (char *)record + column->offset, column))
            decoder->fault = column->name;
    }
}

static void *decode_all(struct decoder *decoder, const json_t *object, const char *name,
                        size_t item_size, const struct column *columns)
{
    const json_t *array = json_object_get(object, name);
    char *items = ms_alloc(json_array_size(array) * item_size);
    if (!json_is_array(array))
        decoder->fault = decoder->fault ?: name;
    for (size_t i = 0; i < json_array_size(array); i++)
        decode(decoder, json_array_get(array, i), items + i * item_size, columns);
    return items;
}

#define DECODE_LIST(decoder, object, owner, list, columns)                          \
    ((owner)->list.items =                                                          \
         decode_all(decoder, object, #list, sizeof(*(owner)->list.items), columns), \
     (owner)->list.count = (owner)->list.capacity =                                 \
         json_array_size(json_object_get(object, #list)))

/* Each record starts with its parent, which must be an earlier one. */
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

static const char *find_contradiction(const struct ms_census *census)
{
    if (!is_shallow_tree(census->chains.items, census->chains.count, sizeof(struct ms_chain)) ||
        census->chains.items[0].is_inner_part)
        return "chains";
    if (!is_shallow_tree(census->holdings.items, census->holdings.count, sizeof(struct ms_holding)))
        return "holdings";
    ms_autofree uint64_t *in_children = ms_alloc(census->holdings.count * sizeof(uint64_t));
    for (size_t i = 0; i < census->holdings.count; i++) {
        const struct ms_holding *holding = &census->holdings.items[i];
        in_children[holding->parent] += i ? holding->bytes : 0;
        if (holding->chain >= census->chains.count ||
            in_children[holding->parent] > census->holdings.items[holding->parent].bytes)
            return "holdings";
    }
    uint64_t total = 0;
    ms_vec_each(type, &census->types) {
        if ((total += type->bytes + type->count) >> 56)
            return "types";
    }
    ms_vec_each(suspect, &census->suspects) {
        if (suspect->kind >= MS_SUSPECT_KIND_COUNT || suspect->confidence >= MS_CONFIDENCE_COUNT)
            return "suspects";
    }
    return NULL;
}

int ms_heap_snapshot_decode(struct ms_bytes json, struct ms_census *ret, struct ms_error *err)
{
    struct decoder decoder = {ret};
    json_t *root = json_loadb((const char *)json.data, json.size, 0, NULL);
    *ret = (struct ms_census){0};
    if (!root)
        return ms_fail(err, MS_ERR_DAMAGED, "is damaged: its contents are not JSON");
    decode(&decoder, root, ret, census_columns);
    decode(&decoder, json_object_get(root, "resident"), &ret->resident, resident_columns);
    DECODE_LIST(&decoder, root, ret, notes, note_columns);
    DECODE_LIST(&decoder, root, ret, types, type_columns);
    DECODE_LIST(&decoder, root, ret, chains, chain_columns);
    DECODE_LIST(&decoder, root, ret, holdings, holding_columns);
    DECODE_LIST(&decoder, root, ret, suspects, suspect_columns);
    for (size_t i = 0; i < ret->suspects.count; i++)
        DECODE_LIST(&decoder, json_array_get(json_object_get(root, "suspects"), i),
                    &ret->suspects.items[i], functions, function_columns);
    json_decref(root);
    const char *fault = decoder.fault ?: find_contradiction(ret);
    return fault ? ms_fail(err, MS_ERR_DAMAGED, "is damaged: something is wrong with \"%s\"", fault)
                 : 0;
}

bool ms_starts_like_heap_snapshot(struct ms_bytes file)
{
    return file.size >= MAGIC_SIZE && memcmp(file.data, MAGIC, MAGIC_SIZE) == 0;
}

int ms_heap_snapshot_read(struct ms_bytes file, struct ms_census *ret, struct ms_error *err)
{
    uint32_t version;
    *ret = (struct ms_census){0};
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
    if (size > UNPACKED_SIZE_MAX)
        return ms_fail(err, MS_ERR_DAMAGED, "is cut short or damaged");
    ms_autofree uint8_t *json = ms_alloc(size);
    size_t got = ZSTD_decompress(json, size, packed.data, packed.size);
    if (ZSTD_isError(got))
        return ms_fail(err, MS_ERR_DAMAGED, "is cut short or damaged: %s", ZSTD_getErrorName(got));
    return ms_heap_snapshot_decode((struct ms_bytes){json, got}, ret, err);
}
