#include "memspy/python/code.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "memspy/base/text.h"

/* A line table of more bytes than this is taken for a torn read. */
#define LINE_TABLE_MAX ((size_t)32 << 20)
/* The most bytes to compare of each part of a code object. */
#define FINGERPRINT_SPAN_SIZE_MAX 256
/* Above this size the cache is emptied, before the next sample. */
#define CACHE_BYTES_MAX ((size_t)8 << 20)
/* The cache is trimmed only between samples, and one stack could claim any amount of code. */
#define SAMPLE_BYTES_MAX ((size_t)256 << 20)
#define CODE_UNIT 2
/*
 * How far a code object's version may be ahead of the interpreter's counter, and behind it. It can
 * be ahead because another thread may have made code objects since the counter was read.
 */
#define VERSION_LEAD_MAX 16
#define VERSION_LAG_MAX (1 << 24)
/*
 * Matches that make an entry without a version number steady. One is not enough: the same bytes
 * twice may be two objects with a third in between.
 */
#define CHECKS_UNTIL_STEADY 8
#define NEVER_STEADY UINT_MAX

struct ms_function *ms_function_create(char *name, char *file)
{
    struct ms_function *function = ms_alloc(sizeof(*function));
    function->references = 1;
    function->key =
        ms_hash_pair(ms_hash_bytes(name, strlen(name)), ms_hash_bytes(file, strlen(file)));
    function->name = name;
    function->file = file;
    return function;
}

struct ms_function *ms_function_share(struct ms_function *function)
{
    atomic_fetch_add_explicit(&function->references, 1, memory_order_relaxed);
    return function;
}

/* From 3.11 a method's name starts with its class. */
bool ms_function_is(const struct ms_function *function, const char *name, const char *file)
{
    const char *dot = strrchr(function->name, '.');
    return strcmp(dot ? dot + 1 : function->name, name) == 0 && ms_ends_with(function->file, file);
}

void ms_function_release(struct ms_function *function)
{
    if (!function || --function->references)
        return;
    free(function->name);
    free(function->file);
    free(function);
}

static void code_destroy(struct ms_code *code)
{
    if (!code)
        return;
    ms_function_release(code->function);
    ms_vec_free(&code->lines);
    ms_vec_free(&code->callees);
    free(code->line_table);
    free(code->fingerprint);
    free(code);
}

static void add_to_fingerprint(struct ms_code *code, uint64_t address, size_t size)
{
    size = MS_MIN(size, FINGERPRINT_SPAN_SIZE_MAX);
    code->fingerprint_spans[code->fingerprint_span_count++] =
        (struct ms_span){.address = address, .size = size};
    code->fingerprint_size += size;
}

/* Reads the current fingerprints of @codes into the cache's scratch. Returns the bytes read. */
static size_t read_fingerprints(struct ms_code_cache *cache, struct ms_reader *reader,
                                struct ms_code *const *codes, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += codes[i]->fingerprint_size;
    ms_vec_reserve(&cache->scratch, total);

    uint8_t *into = cache->scratch.items;
    cache->spans.count = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < codes[i]->fingerprint_span_count; j++) {
            struct ms_span span = codes[i]->fingerprint_spans[j];
            span.into = into;
            into += span.size;
            ms_vec_push(&cache->spans, span);
        }
    }
    return reader->gather(reader, cache->spans.items, cache->spans.count);
}

static int load_contents(struct ms_code *code, struct ms_objects objects,
                         const struct ms_record *record, struct ms_error *err)
{
    const struct ms_layout *layout = objects.layout;
    ms_autofree char *name_text = NULL;
    ms_autofree char *file_text = NULL;
    struct ms_span name;
    struct ms_span file;
    uint64_t table = ms_record_u64(record, layout->code_lines);
    uint64_t table_size;
    if (ms_str_read(objects, ms_record_u64(record, layout->code_name), &name_text, &name, err) <
            0 ||
        ms_str_read(objects, ms_record_u64(record, layout->code_file), &file_text, &file, err) <
            0 ||
        ms_read_u64(objects.reader, table + layout->object_size, &table_size, err) < 0)
        return -1;
    if (table_size > LINE_TABLE_MAX)
        return ms_fail(err, MS_ERR_TORN, "no line table at 0x%" PRIx64, table);

    code->function = ms_function_create(ms_steal(name_text), ms_steal(file_text));
    code->line_table_size = table_size;
    code->line_table = ms_alloc(table_size);

    /* The fields from the first line to the line table never change, and include any version. */
    add_to_fingerprint(code, code->address + layout->code_first_line,
                       (size_t)(layout->code_lines + 8 - layout->code_first_line));
    if (!ms_record_i32(record, layout->code_version)) {
        /* A new object often reuses all the old addresses, so compare the contents too. */
        add_to_fingerprint(code, name.address, name.size);
        add_to_fingerprint(code, file.address, file.size);
        add_to_fingerprint(code, table + layout->bytes_data, table_size + 1);
        code->checks_left = CHECKS_UNTIL_STEADY;
    }
    return ms_read(objects.reader, table + layout->bytes_data, code->line_table, table_size, err);
}

static bool is_code_type(const struct ms_code_cache *cache, struct ms_objects objects,
                         uint64_t type)
{
    uint64_t name = ms_object_field(objects, type, objects.layout->type_name);
    return ms_type_is_named(objects, type, "code") ||
           (cache->type_names_may_be_missing && name && !ms_object_word(objects, name));
}

static int load(struct ms_code_cache *cache, struct ms_objects objects, struct ms_code *code,
                struct ms_error *err)
{
    const struct ms_layout *layout = objects.layout;
    struct ms_record record;
    int64_t last = MS_LAST_FIELD(layout->object_type, layout->object_size, layout->code_file,
                                 layout->code_name, layout->code_first_line, layout->code_lines,
                                 layout->code_version, layout->code_first_traceable);
    if (ms_record_read(objects.reader, code->address, last, &record, err) < 0)
        return -1;
    uint64_t type = ms_record_u64(&record, layout->object_type);
    if (!type || (type != cache->code_type && !is_code_type(cache, objects, type)))
        return ms_fail(err, MS_ERR_TORN, "no code object at 0x%" PRIx64, code->address);
    cache->code_type = type;
    /*
     * The counter's offset is not published, so check it against each code object: it should be a
     * little past every version.
     */
    if (cache->epoch && ms_has(layout->interpreter_next_code_version) &&
        cache->epoch + VERSION_LEAD_MAX - (uint32_t)ms_record_i32(&record, layout->code_version) >
            VERSION_LAG_MAX)
        cache->epoch_is_unreliable = true;

    code->first_line = MS_MAX(ms_record_i32(&record, layout->code_first_line), 0);
    code->first_traceable =
        (int64_t)ms_record_i32(&record, layout->code_first_traceable) * CODE_UNIT;
    if (ms_has(layout->code_bytecode))
        code->size = (int64_t)ms_record_i32(&record, layout->object_size) * CODE_UNIT;
    if (load_contents(code, objects, &record, err) < 0)
        return -1;

    if (read_fingerprints(cache, objects.reader, &code, 1) != code->fingerprint_size)
        return ms_fail(err, MS_ERR_TORN, "the code object at 0x%" PRIx64 " has gone",
                       code->address);
    code->fingerprint =
        memcpy(ms_alloc(code->fingerprint_size), cache->scratch.items, code->fingerprint_size);
    return 0;
}

static size_t footprint(const struct ms_code *code)
{
    return sizeof(*code) + code->fingerprint_size + code->line_table_size * 2 +
           strlen(code->function->name) + strlen(code->function->file);
}

static bool still_there(struct ms_code_cache *cache, struct ms_reader *reader, struct ms_code *code)
{
    return read_fingerprints(cache, reader, &code, 1) == code->fingerprint_size &&
           memcmp(cache->scratch.items, code->fingerprint, code->fingerprint_size) == 0;
}

int ms_code_cache_get(struct ms_code_cache *cache, struct ms_objects objects, uint64_t address,
                      struct ms_code **ret, struct ms_error *err)
{
    struct ms_code *known = ms_map_get(&cache->by_address, address);
    *ret = known;
    if (known &&
        (known->last_sample == cache->sample || (known->epoch && known->epoch == cache->epoch)))
        return 0;
    if (known && (!known->checks_left || still_there(cache, objects.reader, known))) {
        known->epoch = known->checks_left && !cache->may_move ? cache->epoch : 0;
        if (!known->checks_left)
            ms_vec_push(&cache->unconfirmed, known);
        else if (known->checks_left != NEVER_STEADY)
            known->checks_left--;
        known->last_sample = cache->sample;
        return 0;
    }

    if (cache->bytes > SAMPLE_BYTES_MAX)
        return ms_fail(err, MS_ERR_TORN, "the stack claims more code than any real one has");
    struct ms_code *code = ms_alloc(sizeof(*code));
    code->address = address;
    code->last_sample = cache->sample;
    if (load(cache, objects, code, err) < 0) {
        code_destroy(code);
        return -1;
    }
    if (known) {
        /* An address that was reused once is likely to be reused again. */
        code->checks_left = NEVER_STEADY;
        cache->bytes -= footprint(known);
        code_destroy(known);
    }
    cache->bytes += footprint(code);
    ms_map_put(&cache->by_address, address)->pointer = code;
    *ret = code;
    return 0;
}

void ms_code_cache_remember(struct ms_code_cache *cache, size_t depth, struct ms_code *code)
{
    if (!code->epoch || code->epoch != cache->epoch)
        return;
    ms_vec_lengthen(&cache->by_depth, depth + 1);
    cache->by_depth.items[depth] = (struct ms_trusted_code){.address = code->address, .code = code};
}

int ms_code_cache_confirm(struct ms_code_cache *cache, struct ms_reader *reader,
                          struct ms_error *err)
{
    if (!cache->unconfirmed.count)
        return 0;
    size_t got =
        read_fingerprints(cache, reader, cache->unconfirmed.items, cache->unconfirmed.count);
    size_t at = 0;
    int result = 0;
    ms_vec_each(entry, &cache->unconfirmed) {
        struct ms_code *code = *entry;
        if (at + code->fingerprint_size > got ||
            memcmp(cache->scratch.items + at, code->fingerprint, code->fingerprint_size) != 0) {
            code->checks_left = at <= got ? NEVER_STEADY : 1;
            result = ms_fail(err, MS_ERR_TORN, "the code object at 0x%" PRIx64 " was replaced",
                             code->address);
        } else {
            code->epoch = cache->may_move ? 0 : cache->epoch;
        }
        at += code->fingerprint_size;
    }
    cache->unconfirmed.count = 0;
    return result;
}

static void drop_entries(struct ms_code_cache *cache)
{
    ms_map_each(entry, &cache->by_address)
        code_destroy(entry->pointer);
    ms_map_free(&cache->by_address);
    ms_vec_free(&cache->by_depth);
    cache->bytes = 0;
}

uint64_t ms_code_epoch(struct ms_objects objects, uint64_t interpreter)
{
    const struct ms_layout *layout = objects.layout;
    if (ms_has(layout->interpreter_code_generation))
        return ms_object_word(objects, interpreter + layout->interpreter_code_generation) + 1;
    /* This counter stays at 0 once the versions have run out. */
    if (ms_has(layout->interpreter_next_code_version))
        return (uint32_t)ms_object_word(objects,
                                        interpreter + layout->interpreter_next_code_version);
    return 0;
}

void ms_code_cache_begin_sample(struct ms_code_cache *cache, uint64_t epoch, bool may_move)
{
    epoch = cache->epoch_is_unreliable ? 0 : epoch;
    if (epoch != cache->epoch)
        cache->by_depth.count = 0;
    cache->may_move = may_move;
    cache->epoch = epoch;
    cache->sample++;
    cache->unconfirmed.count = 0;
    if (cache->bytes > CACHE_BYTES_MAX)
        drop_entries(cache);
}

void ms_code_cache_free(struct ms_code_cache *cache)
{
    drop_entries(cache);
    ms_vec_free(&cache->unconfirmed);
    ms_vec_free(&cache->spans);
    ms_vec_free(&cache->scratch);
    *cache = (struct ms_code_cache){0};
}

int ms_code_line(struct ms_code *code, const struct ms_layout *layout, int64_t offset)
{
    if (offset < 0)
        return code->first_line;
    if (code->line_table) {
        ms_lines_decode((enum ms_line_format)layout->line_format, code->line_table,
                        code->line_table_size, code->first_line, &code->lines);
        free(ms_steal(code->line_table));
    }
    return ms_lines_find(&code->lines, (uint64_t)offset);
}
