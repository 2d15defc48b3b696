#include "memspy/native/modules.h"

#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/base/text.h"

/* Cached pages of unwind tables for one process. Past this the cache is emptied. */
#define TABLE_PAGES_MAX 256
/*
 * Reading the map takes a lock that the target needs, so it gets one part in this many of the time.
 */
#define REFRESH_SHARE 20

void ms_module_forget_rules(struct ms_module *module)
{
    ms_vec_each(rule, &module->rules)
        free(rule->state);
    ms_vec_free(&module->rules);
}

static void module_destroy(struct ms_module *module)
{
    ms_module_forget_rules(module);
    ms_vec_free(&module->fdes);
    ms_binary_release(module->binary);
    free(module);
}

static void forget_tables(struct ms_modules *modules)
{
    ms_read_cache_begin(&modules->tables, &modules->process->reader);
}

/* Signatures are taken while the map is fresh: later, another library may have the same place. */
static void add_new_modules(struct ms_modules *modules)
{
    ms_vec_each(mapping, &modules->maps.mappings) {
        if (!modules->unwinds || !mapping->executable ||
            ms_map_find(&modules->by_start, mapping->start))
            continue;
        struct ms_module *module = ms_alloc(sizeof(*module));
        module->mapping = *mapping;
        module->is_greenlet = ms_starts_with(ms_basename(mapping->path), "_greenlet.");
        modules->has_greenlets |= module->is_greenlet;
        module->has_image =
            ms_image_locate(&modules->process->reader, &modules->maps, mapping, &module->image);
        ms_map_put(&modules->by_start, mapping->start)->pointer = module;
    }
    modules->refreshed_at = ms_now();
    forget_tables(modules);
}

void ms_modules_init(struct ms_modules *modules, struct ms_process *process, struct ms_rootfs *root,
                     struct ms_maps *maps, bool unwinds)
{
    *modules = (struct ms_modules){
        .process = process, .root = root, .unwinds = unwinds, .maps = *maps, .check = 1};
    *maps = (struct ms_maps){0};
    add_new_modules(modules);
}

void ms_modules_deinit(struct ms_modules *modules)
{
    ms_map_each(entry, &modules->by_start)
        module_destroy(entry->pointer);
    ms_map_free(&modules->by_start);
    ms_maps_free(&modules->maps);
    ms_read_cache_free(&modules->tables);
    ms_vec_free(&modules->to_check);
    *modules = (struct ms_modules){0};
}

static bool same_mapping(const struct ms_mapping *a, const struct ms_mapping *b)
{
    return a->start == b->start && a->end == b->end && a->offset == b->offset &&
           a->inode == b->inode && a->device == b->device && a->executable == b->executable;
}

static void begin_check(struct ms_modules *modules)
{
    modules->to_check.count = 0;
    modules->check++;
}

/*
 * Drops the new modules that a second reading of the map no longer shows. Another library may have
 * taken the place of one before its signature was read, and would then pass under its name.
 */
static void drop_replaced_modules(struct ms_modules *modules)
{
    struct ms_maps later = {0};
    struct ms_error ignored;
    ms_vec_each(mapping, &modules->maps.mappings) {
        struct ms_module *module = ms_map_get(&modules->by_start, mapping->start);
        if (!module || !module->has_image || module->was_kept)
            continue;
        if (!later.mappings.count && ms_maps_read(&later, modules->process, &ignored) < 0)
            break;
        const struct ms_mapping *now = ms_maps_find(&later, mapping->start);
        if (!now || !same_mapping(now, mapping) || strcmp(now->path, mapping->path) != 0) {
            ms_map_remove(&modules->by_start, mapping->start);
            module_destroy(module);
        }
    }
    ms_maps_free(&later);
}

bool ms_modules_refresh(struct ms_modules *modules, bool urgent)
{
    uint64_t start = ms_now();
    struct ms_error ignored;
    if (!urgent && start < modules->next_refresh)
        return false;
    uint64_t cpu_time = ms_own_cpu_time();
    if (ms_maps_read(&modules->maps, modules->process, &ignored) < 0)
        return false;

    struct ms_map kept = {0};
    ms_map_each(entry, &modules->by_start) {
        struct ms_module *module = entry->pointer;
        const struct ms_mapping *now = ms_maps_find(&modules->maps, entry->key);
        if (now && module->has_image && same_mapping(now, &module->mapping)) {
            module->mapping = *now;
            module->was_kept = true;
            ms_map_put(&kept, entry->key)->pointer = module;
        } else {
            module_destroy(module);
        }
    }
    ms_map_free(&modules->by_start);
    modules->by_start = kept;
    modules->recent = NULL;
    begin_check(modules);
    add_new_modules(modules);
    drop_replaced_modules(modules);
    modules->next_refresh = start + (ms_own_cpu_time() - cpu_time) * REFRESH_SHARE;
    return true;
}

struct ms_module *ms_modules_find(struct ms_modules *modules, uint64_t address)
{
    struct ms_module *module = modules->recent;
    if (module && address >= module->mapping.start && address < module->mapping.end)
        return module;

    const struct ms_mapping *mapping = ms_maps_find(&modules->maps, address);
    if (!mapping || !mapping->executable)
        return NULL;
    return modules->recent = ms_map_get(&modules->by_start, mapping->start);
}

struct ms_binary *ms_modules_binary(struct ms_modules *modules, struct ms_module *module)
{
    if (!module->binary && module->has_image)
        module->binary =
            ms_binary_open(modules->process, modules->root, &module->mapping, &module->image);
    return module->binary;
}

void ms_modules_forget_incomplete(struct ms_modules *modules)
{
    ms_map_each(entry, &modules->by_start) {
        struct ms_module *module = entry->pointer;
        if (module->binary && module->binary->is_incomplete)
            ms_binary_release(ms_steal(module->binary));
    }
}

struct ms_reader *ms_modules_tables(struct ms_modules *modules)
{
    if (modules->tables.pages.count > TABLE_PAGES_MAX)
        forget_tables(modules);
    return &modules->tables.reader;
}

void ms_modules_note_use(struct ms_modules *modules, struct ms_module *module)
{
    if (module->last_check != modules->check && module->has_image)
        ms_vec_push(&modules->to_check, module);
    module->last_check = modules->check;
}

static bool signatures_hold(struct ms_modules *modules, struct ms_module **first, size_t count)
{
    enum {
        BATCH = 32
    };
    struct ms_reader *reader = &modules->process->reader;
    for (; count; first += MS_MIN(count, BATCH), count -= MS_MIN(count, BATCH)) {
        uint8_t bytes[BATCH][MS_SIGNATURE_MAX] = {0};
        struct ms_span spans[BATCH];
        for (size_t i = 0; i < MS_MIN(count, BATCH); i++) {
            const struct ms_signature *signature = &first[i]->image.signature;
            spans[i] = (struct ms_span){
                .address = signature->address, .size = signature->size, .into = bytes[i]};
        }
        reader->gather(reader, spans, MS_MIN(count, BATCH));
        for (size_t i = 0; i < MS_MIN(count, BATCH); i++) {
            if (memcmp(bytes[i], first[i]->image.signature.bytes, spans[i].size) != 0)
                return false;
        }
    }
    return true;
}

bool ms_modules_confirm(struct ms_modules *modules)
{
    bool held = signatures_hold(modules, modules->to_check.items, modules->to_check.count);
    for (size_t i = 0; !held && i < modules->to_check.count; i++) {
        struct ms_module *module = modules->to_check.items[i];
        if (!signatures_hold(modules, &module, 1)) {
            ms_map_remove(&modules->by_start, module->mapping.start);
            module_destroy(module);
        }
    }
    modules->recent = NULL;
    begin_check(modules);
    if (!held)
        ms_modules_refresh(modules, true);
    return held;
}
