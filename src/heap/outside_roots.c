/*
 * Implements ms_roots_find_outside of roots.h: scans all memory outside objects for references, the
 * likeliest holders first.
 */
#include "memspy/base/text.h"
#include "memspy/heap/counts.h"
#include "memspy/heap/frames.h"
#include "memspy/heap/noise.h"
#include "memspy/heap/roots.h"
#include "memspy/heap/tables.h"

/* The table of interned strs is known by this many entries whose key is their value. */
#define INTERNED_ENTRIES_MIN 100

static const struct ms_step guessed = {.kind = MS_STEP_GUESSED};

struct search {
    struct ms_ref_visitor ref_visitor;
    struct ms_object_table *table;
    struct ms_roots *roots;
    const char *name;
    const char *type;
    bool has_stale_words; /* true of stacks, and of the interpreter's free lists */
    bool is_weak;         /* it is searched after the native blocks, which are likelier holders */
};

static bool is_interned_table(const struct ms_object_table *table, uint32_t object)
{
    if (ms_type_of(table, object)->shape != MS_SHAPE_DICT || table->marks[object] & MS_MARK_BROKEN)
        return false;
    struct ms_keys keys = ms_keys_at(
        table, ms_copy_word(table->copy, table->addresses[object] + table->layout->dict_keys));
    size_t found = 0;
    for (uint64_t i = 0; i < keys.count && found < INTERNED_ENTRIES_MIN; i++) {
        uint64_t place = keys.first_key + i * keys.stride;
        uint64_t key = ms_table_word(table, place);
        if (key != ms_table_word(table, place + sizeof(uint64_t)))
            return false;
        found += key != 0;
    }
    return found == INTERNED_ENTRIES_MIN;
}

static void add_root(struct search *search, uint32_t object, const struct ms_step *step)
{
    struct ms_tier *tier = &search->roots->outside;
    if (search->has_stale_words && is_interned_table(search->table, object))
        ms_tier_add(tier,
                    ms_heap_snapshot_text(search->table->types.snapshot, "(interned strings)"),
                    "root", object, &(struct ms_step){.kind = MS_STEP_TEXT, .text = ""});
    else
        ms_tier_add(tier, search->name, search->type, object,
                    step->kind == MS_STEP_GUESSED ? NULL : step);
}

static void consider_block(struct search *search, uint64_t address)
{
    struct ms_object_table *table = search->table;
    if (!search->is_weak)
        ms_object_table_note_pointer(table, address);
    if (ms_is_in_allocator(&table->allocations, address) ||
        ms_map_find(&table->region_starts, address) ||
        ms_allocation_at(&table->allocations, address).start)
        ms_vec_push(&search->roots->blocks,
                    (struct ms_block_root){address, search->name, search->type, search->is_weak,
                                           search->has_stale_words});
}

static void consider_root(struct ms_ref_visitor *ref_visitor, uint64_t address,
                          const struct ms_step *step)
{
    struct search *search = (struct search *)ref_visitor;
    struct ms_object_table *table = search->table;
    uint32_t object = ms_live_object_at(table, address);
    if (object == MS_NO_OBJECT)
        return consider_block(search, address);
    uint16_t *marks = &table->marks[object];
    bool is_uncounted = *marks & (MS_MARK_IMMORTAL | MS_MARK_DEFERRED);
    if (!is_uncounted && table->unexplained[object] <= 0) {
        *marks |= search->has_stale_words ? 0 : MS_MARK_POINTED_AT;
        *marks |= *marks & MS_MARK_IN_BLOCK ? MS_MARK_CONTESTED_BLOCKS : 0;
        return;
    }
    table->unexplained[object] -= !is_uncounted;
    if (!(*marks & MS_MARK_ROOTED))
        add_root(search, object, step);
    *marks |= MS_MARK_ROOTED;
}

static void begin_root(struct search *search, const char *name, bool has_stale_words)
{
    search->name = ms_heap_snapshot_text(search->table->types.snapshot, name);
    search->type = "root";
    search->has_stale_words = has_stale_words;
}

static void search_range(struct search *search, struct ms_range range)
{
    ms_words_visit(search->table->copy, range, &guessed, &search->ref_visitor);
}

/* The kernel merges a stack that is smaller than usual with an allocator's mapping above it. */
static uint64_t end_of_unknown(const struct ms_allocations *allocations, struct ms_range range)
{
    uint64_t page = range.start & -MS_PAGE_SIZE;
    while ((page = ms_copy_next_written(allocations->copy, page + MS_PAGE_SIZE)) < range.end) {
        if (ms_is_in_allocator(allocations, page))
            return page;
    }
    return range.end;
}

/* Marks the pages of each thread's stack. Those below the stack pointer are stale. */
static void mark_stacks(struct ms_roots *roots, struct ms_object_table *table)
{
    ms_vec_each(regs, &table->input->registers) {
        uint64_t sp = regs->value[MS_REG_SP] - MS_RED_ZONE;
        const struct ms_mapping *stack = regs->known ? ms_maps_find(&table->copy->maps, sp) : NULL;
        if (!stack || ms_page_use(&table->allocations, regs->value[MS_REG_SP]))
            continue;
        uint64_t top = ms_is_first_stack(stack)
                           ? stack->end
                           : MS_MIN(stack->end, stack->start + MS_USUAL_STACK_SIZE);
        if (top <= sp)
            continue;
        top = end_of_unknown(&table->allocations, (struct ms_range){sp, top});
        ms_allocations_mark(&table->allocations, (struct ms_range){sp, top}, MS_USE_STACK);
        ms_allocations_mark(&table->allocations, (struct ms_range){stack->start, sp}, MS_USE_STALE);
        ms_residence_add(&roots->stacks,
                         ms_copy_resident(table->copy, (struct ms_range){stack->start, top}));
    }
}

enum place {
    LIBRARIES,
    OTHER_MEMORY,
    STACKS,
};

static void begin_library(struct search *search, const struct ms_mapping *library)
{
    const struct ms_runtime *runtime = &search->table->input->runtime;
    const struct ms_mapping *of_runtime =
        ms_maps_find_library_data(&search->table->copy->maps, runtime->address);
    ms_autofree char *name = ms_format("(static data of %s)", ms_basename(library->path));
    bool is_interpreter = ms_range_holds(runtime->code, library->start) || library == of_runtime;
    begin_root(search, is_interpreter ? "(the interpreter)" : name, is_interpreter);
}

static void search_pages(struct search *search, enum place place)
{
    const struct ms_object_table *table = search->table;
    const struct ms_mapping *named = NULL;
    begin_root(search, place == STACKS ? "(C stacks)" : "(other native memory)", place == STACKS);
    ms_vec_each(run, &table->copy->runs) {
        for (uint64_t page = run->start; page < run->end; page += MS_PAGE_SIZE) {
            if (ms_page_use(&table->allocations, page) !=
                (place == STACKS ? MS_USE_STACK : MS_USE_UNKNOWN))
                continue;
            const struct ms_mapping *library = ms_maps_find_library_data(&table->copy->maps, page);
            if (place != STACKS && (place == LIBRARIES) != (library != NULL))
                continue;
            if (place == LIBRARIES && library != named)
                begin_library(search, named = library);
            search_range(search, (struct ms_range){page, page + MS_PAGE_SIZE});
        }
    }
}

void ms_roots_find_outside(struct ms_roots *roots, struct ms_object_table *table)
{
    struct search search = {.ref_visitor = {.meet = consider_root},
                            .table = table,
                            .roots = roots,
                            .type = "thread",
                            .has_stale_words = true};
    mark_stacks(roots, table);
    ms_vec_each(frame, &roots->frames) {
        search.name = frame->thread;
        ms_frame_visit_temporaries(table, frame->address, &search.ref_visitor);
    }
    ms_vec_each(record, &roots->records) {
        begin_root(&search, record->name, true);
        search.type = record->type;
        search_range(&search, record->range);
    }
    search_pages(&search, LIBRARIES);
    ms_counts_explain_by_blocks(table);
    search.is_weak = true;
    search_pages(&search, OTHER_MEMORY);
    begin_root(&search, "(fields of C objects)", true);
    ms_noise_visit(table, &search.ref_visitor);
    search_pages(&search, STACKS);
    ms_vec_each(regs, &table->input->registers) {
        for (int number = 0; number < MS_REG_COUNT; number++)
            consider_root(&search.ref_visitor, regs->value[number], &guessed);
    }
}
