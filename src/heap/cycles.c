#include "memspy/heap/cycles.h"

#include "memspy/base/text.h"

#define FINISHED (UINT32_C(1) << 31)
/* The most objects to visit in search of a cycle to show, and the most types to show of it. */
#define SEARCH_SIZE_MAX 10000
#define TYPES_SHOWN_MAX 8

typedef MS_VEC(uint32_t) object_list;

/* Collects the referents that are unreached. */
struct referent_list {
    struct ms_ref_visitor ref_visitor;
    const struct ms_reach *reach;
    object_list objects;
    enum ms_link_filter filter;
};

static void gather(struct ms_ref_visitor *ref_visitor, uint64_t address, const struct ms_step *step)
{
    struct referent_list *referent_list = (struct referent_list *)ref_visitor;
    uint32_t object = ms_referent_at(referent_list->reach->table, address, step);
    if (object != MS_NO_OBJECT && ms_is_unreached(referent_list->reach, object) &&
        (referent_list->filter == MS_ANY_LINK || step->is_unseen ||
         (referent_list->filter == MS_UNSURE_LINK && step->kind == MS_STEP_IN_BLOCK)))
        ms_vec_push(&referent_list->objects, object);
}

static void add_referents(struct referent_list *referent_list, uint32_t object)
{
    ms_referents_visit(referent_list->reach->table, object, &referent_list->ref_visitor);
}

struct call {
    uint32_t object;
    uint32_t order;
    size_t first_referent;
};

/*
 * The state of Tarjan's algorithm. Until its component is FINISHED, an object's number is its
 * lowlink.
 */
struct search {
    uint32_t *numbers;
    uint32_t order;
    struct referent_list pending;
    MS_VEC(struct call) calls;
    object_list open;
};

static void enter(struct search *search, uint32_t object)
{
    search->numbers[object] = ++search->order;
    ms_vec_push(&search->calls,
                (struct call){object, search->order, search->pending.objects.count});
    ms_vec_push(&search->open, object);
    add_referents(&search->pending, object);
}

static void search_from(struct search *search, uint32_t start)
{
    uint32_t *numbers = search->numbers;
    for (enter(search, start); search->calls.count;) {
        struct call call = *ms_vec_last(&search->calls);
        if (search->pending.objects.count > call.first_referent) {
            uint32_t next = *ms_vec_last(&search->pending.objects);
            if (!numbers[next]) {
                enter(search, next);
                continue;
            }
            numbers[call.object] = MS_MIN(numbers[call.object], numbers[next]);
            search->pending.objects.count--;
            continue;
        }
        search->calls.count--;
        for (bool is_whole = numbers[call.object] != call.order; !is_whole;) {
            uint32_t member = search->open.items[--search->open.count];
            numbers[member] = FINISHED | call.object;
            is_whole = member == call.object;
        }
    }
}

void ms_cycles_find(struct ms_cycles *cycles, struct ms_reach *reach)
{
    const struct ms_object_table *table = reach->table;
    *cycles = (struct ms_cycles){
        .reach = reach, .numbers = ms_space_new(&table->input->space, uint32_t, table->count)};
    struct search search = {.numbers = cycles->numbers,
                            .pending = {.ref_visitor = {.meet = gather}, .reach = reach}};
    ms_unreached_each(object, reach) {
        if (!cycles->numbers[object])
            search_from(&search, object);
    }
    ms_vec_free(&search.pending.objects);
    ms_vec_free(&search.calls);
    ms_vec_free(&search.open);
}

void ms_cycles_free(struct ms_cycles *cycles)
{
    ms_space_free(cycles->numbers);
}

/*
 * Returns the first member of @object's cycle that it has such a link to, or MS_NO_OBJECT. A
 * pointer to itself is often no reference, so it is never sure enough for MS_UNSEEN_LINK.
 */
static uint32_t successor(const struct ms_cycles *cycles, uint32_t object,
                          enum ms_link_filter filter)
{
    struct referent_list referents = {
        .ref_visitor = {.meet = gather}, .reach = cycles->reach, .filter = filter};
    uint32_t found = MS_NO_OBJECT;
    add_referents(&referents, object);
    ms_vec_each(other, &referents.objects) {
        if (found == MS_NO_OBJECT && (*other != object || filter != MS_UNSEEN_LINK) &&
            cycles->numbers[*other] == cycles->numbers[object])
            found = *other;
    }
    ms_vec_free(&referents.objects);
    return found;
}

bool ms_cycle_has_link_at(const struct ms_cycles *cycles, uint32_t object,
                          enum ms_link_filter filter)
{
    return successor(cycles, object, filter) != MS_NO_OBJECT;
}

/*
 * Searches breadth first from @first to @goal, and maps each object to its predecessor in @before.
 */
static void search_cycle(const struct ms_cycles *cycles, uint32_t first, uint32_t goal,
                         struct ms_map *before)
{
    struct referent_list referents = {.ref_visitor = {.meet = gather}, .reach = cycles->reach};
    object_list queue = {0};
    ms_vec_push(&queue, first);
    ms_map_put(before, first)->number = goal;
    for (size_t i = 0; i < MS_MIN(queue.count, SEARCH_SIZE_MAX) && !ms_map_find(before, goal);
         i++) {
        referents.objects.count = 0;
        add_referents(&referents, queue.items[i]);
        ms_vec_each(next, &referents.objects) {
            if (cycles->numbers[*next] != cycles->numbers[goal] || ms_map_find(before, *next))
                continue;
            ms_map_put(before, *next)->number = queue.items[i];
            ms_vec_push(&queue, *next);
        }
    }
    ms_vec_free(&referents.objects);
    ms_vec_free(&queue);
}

char *ms_cycle_text(const struct ms_cycles *cycles, uint32_t object)
{
    const struct ms_object_table *table = cycles->reach->table;
    uint32_t first = successor(cycles, object, MS_UNSEEN_LINK);
    struct ms_map before = {0};
    object_list path = {0};
    if (first != MS_NO_OBJECT)
        search_cycle(cycles, first, object, &before);
    for (const struct ms_map_entry *entry = ms_map_find(&before, object);
         entry && entry->number != object; entry = ms_map_find(&before, entry->number))
        ms_vec_push(&path, (uint32_t)entry->number);

    struct ms_text_stream stream;
    FILE *out = ms_text_stream_open(&stream);
    fputs(ms_type_of(table, object)->name, out);
    for (size_t i = 0; i < MS_MIN(path.count, TYPES_SHOWN_MAX); i++)
        fprintf(out, " → %s", ms_type_of(table, path.items[path.count - 1 - i])->name);
    fprintf(out, "%s → %s", path.count > TYPES_SHOWN_MAX || !path.count ? " → …" : "",
            ms_type_of(table, object)->name);
    ms_vec_free(&path);
    ms_map_free(&before);
    return ms_text_stream_close(&stream);
}

void ms_cycles_add_entries(const struct ms_cycles *cycles, struct ms_tier *tier, const char *name,
                           uint16_t marks)
{
    const struct ms_object_table *table = cycles->reach->table;
    uint64_t *is_entered = ms_bits_new(&table->input->space, table->count);
    struct referent_list referents = {.ref_visitor = {.meet = gather}, .reach = cycles->reach};
    ms_unreached_each(object, cycles->reach) {
        referents.objects.count = 0;
        add_referents(&referents, object);
        ms_vec_each(other, &referents.objects) {
            if (cycles->numbers[*other] != cycles->numbers[object])
                ms_bit_set(is_entered, ms_cycle_leader(cycles, *other));
        }
    }
    /* Prefer an instance of a class, which says more about a cycle than its dict does. */
    for (int pass = 0; pass < 2; pass++) {
        ms_unreached_each(object, cycles->reach) {
            if (ms_bit(is_entered, ms_cycle_leader(cycles, object)) ||
                (table->marks[object] & marks) != marks ||
                (pass == 0 && !ms_type_of(table, object)->is_class))
                continue;
            ms_bit_set(is_entered, ms_cycle_leader(cycles, object));
            ms_tier_add(tier, name, "root", object, NULL);
        }
    }
    ms_vec_free(&referents.objects);
    ms_space_release(is_entered);
}

uint32_t ms_cycle_leader(const struct ms_cycles *cycles, uint32_t object)
{
    return cycles->numbers[object] & ~FINISHED;
}
