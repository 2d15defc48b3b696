#include "memspy/heap/roots.h"

#include <inttypes.h>
#include <string.h>

#include "memspy/heap/frames.h"
#include "memspy/heap/object_search.h"
#include "memspy/heap/tables.h"
#include "memspy/python/names.h"
#include "memspy/python/stack.h"

#define NAME_SIZE_MAX 200
/* Bounds on a thread's data stack chunks, in case their list is corrupt. */
#define CHUNKS_MAX (1 << 16)
#define CHUNK_SIZE_MAX ((uint64_t)64 << 20)

void ms_tier_add(struct ms_tier *tier, const char *name, const char *type, uint32_t object,
                 const struct ms_step *step)
{
    struct ms_map_entry *entry = ms_map_put(&tier->by_name, (uintptr_t)name);
    if (!entry->number) {
        ms_vec_push(&tier->roots, (struct ms_heap_root){name, type});
        entry->number = tier->roots.count;
    }
    if (!tier->steps.count)
        ms_vec_push(&tier->steps, (struct ms_step){MS_STEP_UNNAMED});
    if (step)
        ms_vec_push(&tier->steps, *step);
    ms_vec_push(&tier->roots.items[entry->number - 1].entries,
                (struct ms_root_entry){object, step ? (uint32_t)tier->steps.count - 1 : 0});
}

void ms_tier_free(struct ms_tier *tier)
{
    ms_vec_each(root, &tier->roots)
        ms_vec_free(&root->entries);
    ms_vec_free(&tier->roots);
    ms_vec_free(&tier->steps);
    ms_map_free(&tier->by_name);
}

static uint32_t find_or_adopt(struct ms_object_table *table, uint64_t address)
{
    if (ms_object_at(table, address) == MS_NO_OBJECT)
        return ms_object_table_adopt(table, address, true);
    return ms_live_object_at(table, address);
}

/* Adds a module as a root, and its dict too, since functions point straight at that. */
static void add_module(struct ms_roots *roots, struct ms_object_table *table,
                       const struct ms_interpreter *interpreter, const char *name, uint64_t address)
{
    uint32_t module = find_or_adopt(table, address);
    if (module == MS_NO_OBJECT)
        return;
    const char *label = ms_heap_snapshot_keep(
        table->types.snapshot, interpreter->id
                                   ? ms_format("interpreter %" PRIu64 ": %s", interpreter->id, name)
                                   : ms_strdup(name));
    ms_tier_add(&roots->modules, label, "module", module,
                &(struct ms_step){.kind = MS_STEP_INNER_PART, .text = ""});
    uint32_t dict =
        find_or_adopt(table, ms_instance_dict(table, ms_type_of(table, module), address));
    if (dict != MS_NO_OBJECT)
        ms_tier_add(&roots->modules, label, "module", dict,
                    &(struct ms_step){.kind = MS_STEP_INNER_PART, .text = ".__dict__"});
}

/*
 * Adds sys.modules in order, with __main__ last. A module is listed once its import ends, so the
 * one that defines a name precedes those that import it.
 */
static void add_modules(struct ms_roots *roots, struct ms_object_table *table,
                        const struct ms_interpreter *interpreter)
{
    struct ms_objects objects = table->types.objects;
    ms_dict_items modules = {0};
    uint64_t main_module = 0;
    ms_dict_read(
        objects,
        ms_object_word(objects, interpreter->address + objects.layout->interpreter_modules),
        MS_ITEMS_MAX, &modules);
    ms_vec_each(item, &modules) {
        ms_autofree char *name = ms_heap_str(objects, item->key, NAME_SIZE_MAX);
        if (strcmp(name, "__main__") == 0)
            main_module = item->value;
        else if (item->value != main_module)
            add_module(roots, table, interpreter, name, item->value);
    }
    add_module(roots, table, interpreter, "__main__", main_module);
    ms_vec_free(&modules);
}

struct thread_ref_visitor {
    struct ms_ref_visitor ref_visitor;
    struct ms_object_table *table;
    struct ms_tier *tier;
    const char *name;
};

static void add_local(struct ms_ref_visitor *ref_visitor, uint64_t address,
                      const struct ms_step *step)
{
    struct thread_ref_visitor *thread = (struct thread_ref_visitor *)ref_visitor;
    uint32_t object = find_or_adopt(thread->table, address);
    if (object == MS_NO_OBJECT)
        return;
    thread->table->unexplained[object]--;
    ms_tier_add(thread->tier, thread->name, "thread", object, step);
}

/*
 * Records an interpreter or thread state as a named range, and takes its block so that no object is
 * charged for it.
 */
static void add_record(struct ms_roots *roots, struct ms_object_table *table, uint64_t address,
                       const char *name, const char *type)
{
    struct ms_allocation block = ms_allocation_near(&table->allocations, address);
    if (ms_allocation_take(&table->allocations, block))
        ms_vec_push(&roots->records,
                    (struct ms_named_range){{address, block.start + block.size}, name, type});
    else if (strcmp(type, "thread") == 0)
        ms_vec_push(&roots->records,
                    (struct ms_named_range){{address, address + MS_RECORD_SIZE}, name, type});
}

/*
 * Marks a thread's data stack chunks as stale, since finished frames leave pointers there. Each
 * chunk starts with a link and its size.
 */
static void ignore_chunks(struct ms_object_table *table, uint64_t state)
{
    const struct ms_copy *copy = table->copy;
    uint64_t chunk = ms_has(table->layout->state_chunk)
                         ? ms_copy_word(copy, state + table->layout->state_chunk)
                         : 0;
    for (size_t i = 0;
         i < CHUNKS_MAX && ms_copy_has(copy, chunk) && !ms_page_use(&table->allocations, chunk);
         i++) {
        uint64_t size = MS_MIN(ms_copy_word(copy, chunk + sizeof(uint64_t)), CHUNK_SIZE_MAX);
        ms_allocations_mark(&table->allocations, (struct ms_range){chunk, chunk + size},
                            MS_USE_STALE);
        chunk = ms_copy_word(copy, chunk);
    }
}

static void add_thread(struct ms_roots *roots, struct ms_object_table *table,
                       const struct ms_state *state, const char *name)
{
    struct ms_objects objects = table->types.objects;
    struct thread_ref_visitor thread = {
        .ref_visitor = {.meet = add_local}, .table = table, .tier = &roots->threads, .name = name};
    struct ms_python_stack stack = {0};
    struct ms_record record;
    struct ms_error ignored;
    add_record(roots, table, state->address, name, "thread");
    /* If the thread was stopped while it linked a frame, its frames are scanned as C memory. */
    if (!ms_state_read(objects, state, &record) ||
        ms_python_stack_walk(&stack, objects, state->address, &record, &ignored) < 0) {
        roots->unread_threads++;
        stack.frames.count = 0;
    } else if (!stack.truncated) {
        ignore_chunks(table, state->address);
    }
    for (size_t i = stack.frames.count; i-- > 0;) {
        const struct ms_python_frame *frame = &stack.frames.items[i];
        if (frame->is_shim)
            continue;
        ms_frame_visit_running(table, frame->address, &thread.ref_visitor);
        ms_vec_push(&roots->frames, (struct ms_running_frame){frame->address, name});
    }
    ms_python_stack_free(&stack);
}

static char *thread_label(const struct ms_thread_names *names, const struct ms_state *state)
{
    const char *name = ms_map_get(&names->by_pthread, state->pthread);
    if (name)
        return ms_format("thread \"%.*s\"", NAME_SIZE_MAX, name);
    return state->tid ? ms_format("thread %" PRIu64, state->tid)
                      : ms_format("thread 0x%" PRIx64, state->pthread);
}

int ms_roots_find_named(struct ms_roots *roots, struct ms_object_table *table, struct ms_error *err)
{
    struct ms_objects objects = table->types.objects;
    struct ms_heap_snapshot *snapshot = table->types.snapshot;
    if (ms_states_update(&roots->states, &table->input->runtime, objects.reader, true, err) < 0)
        return -1;
    for (size_t i = roots->states.interpreters.count; i-- > 0;) {
        const struct ms_interpreter *interpreter = &roots->states.interpreters.items[i];
        add_record(roots, table, interpreter->address,
                   ms_heap_snapshot_text(snapshot, "(the interpreter)"), "root");
        ms_object_table_adopt_tracked(table, interpreter->gc);
        add_modules(roots, table, interpreter);
    }
    struct ms_thread_names names = {0};
    ms_thread_names_read(&names, objects, &roots->states);
    for (size_t i = roots->states.known.count; i-- > 0;) {
        const struct ms_state *state = &roots->states.known.items[i];
        add_thread(roots, table, state,
                   ms_heap_snapshot_keep(snapshot, thread_label(&names, state)));
    }
    ms_thread_names_free(&names);
    return 0;
}

void ms_roots_free(struct ms_roots *roots)
{
    ms_states_free(&roots->states);
    ms_tier_free(&roots->modules);
    ms_tier_free(&roots->threads);
    ms_tier_free(&roots->outside);
    ms_vec_free(&roots->blocks);
    ms_vec_free(&roots->frames);
    ms_vec_free(&roots->records);
}
