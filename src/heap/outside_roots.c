/*
 * Implements ms_roots_find_outside of roots.h: scans all memory outside objects for references, the
 * likeliest holders first.
 */
#include "memspy/base/text.h"
#include "memspy/heap/frames.h"
#include "memspy/heap/noise.h"
#include "memspy/heap/object_search.h"
#include "memspy/heap/roots.h"

#define SMALL_KEYS_SIZE_MAX 256

static const struct ms_step guessed = {.kind = MS_STEP_GUESSED};

struct search {
    struct ms_ref_visitor ref_visitor;
    struct ms_object_table *table;
    struct ms_tier *tier;
    const char *name;
    const char *type;
    bool has_stale_words; /* true of stacks, and of the interpreter's free lists */
};

static void consider_root(struct ms_ref_visitor *ref_visitor, uint64_t address,
                          const struct ms_step *step)
{
    struct search *search = (struct search *)ref_visitor;
    struct ms_object_table *table = search->table;
    uint32_t object = ms_live_object_at(table, address);
    if (object == MS_NO_OBJECT)
        return;
    uint8_t *marks = &table->marks[object];
    bool is_uncounted = *marks & (MS_MARK_IMMORTAL | MS_MARK_DEFERRED);
    if (!is_uncounted && table->unexplained[object] <= 0) {
        *marks |= search->has_stale_words ? 0 : MS_MARK_POINTED_AT;
        return;
    }
    table->unexplained[object] -= !is_uncounted;
    if (!(*marks & MS_MARK_ROOTED))
        ms_tier_add(search->tier, search->name, search->type, object,
                    step->kind == MS_STEP_GUESSED ? NULL : step);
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

/* Whether @block is an eight-slot keys object on the dict free list, whose entries are stale. */
static bool is_spare_keys(const struct ms_object_table *table, struct ms_allocation block)
{
    const struct ms_layout *layout = table->layout;
    if (block.size > SMALL_KEYS_SIZE_MAX || ms_copy_word(table->copy, block.start) == 1)
        return false;
    if (ms_has(layout->keys_size))
        return !ms_copy_word(table->copy, block.start) &&
               ms_copy_word(table->copy, block.start + layout->keys_size) == 8;
    return (uint16_t)ms_copy_word(table->copy, block.start + layout->keys_log2_size) == 0x0303;
}

static void search_blocks(struct search *search)
{
    struct ms_object_table *table = search->table;
    struct ms_allocation_cursor cursor = {0};
    begin_root(search, "(native heap)", false);
    for (struct ms_allocation block; ms_allocations_next(&table->allocations, &cursor, &block);) {
        if (!ms_object_table_is_dead(table, block) && !is_spare_keys(table, block))
            search_range(search, (struct ms_range){block.start, block.start + block.size});
    }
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
        ms_allocations_mark(&table->allocations, (struct ms_range){sp, top}, MS_USE_STACK);
        ms_allocations_mark(&table->allocations, (struct ms_range){stack->start, sp}, MS_USE_STALE);
        roots->stack_bytes += ms_copy_resident(table->copy, (struct ms_range){stack->start, top});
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
                            .tier = &roots->outside,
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
    search_blocks(&search);
    search_pages(&search, OTHER_MEMORY);
    begin_root(&search, "(fields of C objects)", true);
    ms_noise_visit(table, &search.ref_visitor);
    search_pages(&search, STACKS);
    ms_vec_each(regs, &table->input->registers) {
        for (int number = 0; number < MS_REG_COUNT; number++)
            consider_root(&search.ref_visitor, regs->value[number], &guessed);
    }
}
