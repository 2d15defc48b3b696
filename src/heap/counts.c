#include "memspy/heap/counts.h"

#include "memspy/heap/object_search.h"
#include "memspy/heap/referents.h"
#include "memspy/heap/storage.h"
#include "memspy/heap/tables.h"

/* The words of an object that are searched for a pointer to its C struct. */
#define OWN_WORDS_MAX 32
/* In bytes: how far into its C struct that may point. */
#define OWN_OFFSET_MAX 64
/* One thread takes this many objects at a time, and a helper stops after this many references. */
#define PART_OBJECTS 4096
#define PART_REFERENCES_MAX 32768
/* In objects: far enough ahead for a load from memory to end before its object is visited. */
#define PREFETCH_DISTANCE 12
/* References that wait to be looked up: enough for their loads to overlap. */
#define WAITING_MAX 128
/* Objects are numbered below this bit, so in a list of them it can mark a guess. */
#define IS_GUESS (UINT32_C(1) << 31)

struct counting {
    struct ms_ref_visitor ref_visitor;
    struct ms_object_table *table;
    uint32_t owner;
    uint64_t block;
    uint64_t found;
};

static void note_pointer(struct counting *counting, uint64_t address)
{
    struct ms_object_table *table = counting->table;
    if (ms_copy_has(table->copy, address) || ms_allocation_at(&table->allocations, address).start)
        table->marks[counting->owner] |= MS_MARK_POINTS_AT_BLOCK;
    ms_object_table_note_pointer(table, address);
}

static void explain_one(struct ms_object_table *table, uint32_t object, bool is_guess)
{
    table->unexplained[object] -= table->unexplained[object] > INT32_MIN;
    if (is_guess)
        table->guesses[object] += table->guesses[object] < UINT8_MAX;
}

static void count_reference(struct ms_ref_visitor *ref_visitor, uint64_t address,
                            const struct ms_step *step)
{
    struct counting *counting = (struct counting *)ref_visitor;
    struct ms_object_table *table = counting->table;
    bool is_guess = step->kind == MS_STEP_GUESSED;
    uint32_t object = ms_object_at(table, address);
    if (object == MS_NO_OBJECT)
        object = ms_object_table_adopt(table, address, !is_guess);
    if (object == MS_NO_OBJECT) {
        if (is_guess)
            note_pointer(counting, address);
        return;
    }
    counting->found++;
    /* C code often keeps a pointer back to its object, without a reference. */
    if (!is_guess || object != counting->owner)
        explain_one(table, object, is_guess);
}

/* Whether @object may have references. If so, it starts to load an object that is further on. */
static bool prepare_visit(const struct ms_object_table *table, uint32_t object)
{
    if (ms_type_of(table, object)->is_leaf)
        return false;
    if (object + 2 * PREFETCH_DISTANCE < table->count) {
        ms_prefetch_object(table, object + 2 * PREFETCH_DISTANCE);
        ms_prefetch_table(table, object + PREFETCH_DISTANCE);
    }
    return true;
}

/* Counts the references of the objects from @counting->owner up to @end. */
static void count_up_to(struct counting *counting, uint32_t end)
{
    for (; counting->owner < end; counting->owner++) {
        if (prepare_visit(counting->table, counting->owner))
            ms_referents_visit(counting->table, counting->owner, &counting->ref_visitor);
    }
}

/* What a helper leaves to count_reference: one reference, or with no @address all of @owner's. */
struct open_reference {
    uint64_t address;
    enum ms_step_kind kind;
    uint32_t owner;
    size_t targets_end; /* how many targets were listed up to the end of @owner */
};

/* The references of some objects, which a helper can list since that does not change the table. */
struct part {
    struct ms_object_table *table;
    uint32_t owner; /* the first that is not listed yet */
    uint32_t end;
    MS_VEC(uint32_t) targets;
    MS_VEC(struct open_reference) open;
    size_t ended; /* how many of those have their @targets_end */
};

/* Addresses wait here while the entries for them are loaded, since each lookup may miss the cache.
 */
struct listing {
    struct ms_ref_visitor ref_visitor;
    struct part part;
    struct open_reference waiting[WAITING_MAX];
    size_t count;
};

/* Gives the last open references their end, unless they are of @owner. */
static void end_owners_before(struct part *part, uint32_t owner, size_t targets)
{
    for (; part->ended < part->open.count && part->open.items[part->ended].owner < owner;
         part->ended++)
        part->open.items[part->ended].targets_end = targets;
}

static void look_up_waiting(struct listing *listing)
{
    struct part *part = &listing->part;
    ms_vec_reserve(&part->targets, part->targets.count + listing->count);
    size_t targets = part->targets.count;
    for (struct open_reference *each = listing->waiting; each < listing->waiting + listing->count;
         each++) {
        end_owners_before(part, each->owner, targets);
        uint32_t object = ms_object_at(part->table, each->address);
        if (object != MS_NO_OBJECT && object != each->owner) {
            part->targets.items[targets++] =
                object | (each->kind == MS_STEP_GUESSED ? IS_GUESS : 0);
        } else {
            ms_vec_push(&part->open, *each);
        }
    }
    part->targets.count = targets;
    listing->count = 0;
}

static void list_reference(struct ms_ref_visitor *ref_visitor, uint64_t address,
                           const struct ms_step *step)
{
    struct listing *listing = (struct listing *)ref_visitor;
    const struct ms_object_table *table = listing->part.table;
    ms_prefetch(&table->groups[ms_copy_slot(table->copy, address) / MS_GROUP_SLOTS]);
    listing->waiting[listing->count++] =
        (struct open_reference){address, step->kind, listing->part.owner};
    if (listing->count == WAITING_MAX)
        look_up_waiting(listing);
}

static void list_part(void *shared)
{
    /* Neighbouring parts share cache lines, so each thread changes its own copy. */
    struct listing listing = {.ref_visitor = {.meet = list_reference},
                              .part = *(struct part *)shared};
    struct part *part = &listing.part;
    part->targets.count = part->open.count = part->ended = 0;
    for (; part->owner < part->end && part->targets.count + part->open.count < PART_REFERENCES_MAX;
         part->owner++) {
        if (!prepare_visit(part->table, part->owner))
            continue;
        if (ms_helper_may_visit(part->table, part->owner))
            ms_referents_visit(part->table, part->owner, &listing.ref_visitor);
        else
            list_reference(&listing.ref_visitor, 0, &(struct ms_step){0});
    }
    look_up_waiting(&listing);
    end_owners_before(part, part->owner, part->targets.count);
    *(struct part *)shared = *part;
}

static void count_targets(struct counting *counting, const struct part *part, size_t first,
                          size_t end)
{
    struct ms_object_table *table = counting->table;
    const uint32_t *targets = part->targets.items;
    for (size_t i = first; i < end; i++) {
        ms_prefetch(
            &table->unexplained[targets[MS_MIN(i + PREFETCH_DISTANCE, part->targets.count - 1)] &
                                ~IS_GUESS]);
        explain_one(table, targets[i] & ~IS_GUESS, targets[i] & IS_GUESS);
    }
    counting->found += end - first;
}

/*
 * Counts what @part has listed, in order, and moves @counting->owner past that. An object that is
 * adopted meanwhile can make a later one void, and then the rest of the list is not used.
 */
static void count_listed(struct counting *counting, const struct part *part)
{
    struct ms_object_table *table = counting->table;
    size_t voided = table->voided;
    size_t counted = 0;
    ms_vec_each(open, &part->open) {
        if (table->voided != voided && open->owner != counting->owner)
            break;
        counting->owner = open->owner;
        count_targets(counting, part, counted, open->targets_end);
        counted = open->targets_end;
        if (open->address)
            count_reference(&counting->ref_visitor, open->address,
                            &(struct ms_step){.kind = open->kind});
        else
            ms_referents_visit(table, open->owner, &counting->ref_visitor);
    }
    if (table->voided == voided)
        count_targets(counting, part, counted, part->targets.count);
    counting->owner = table->voided == voided ? part->owner : counting->owner + 1;
}

/* Counts the references of the next few thousand objects for each thread. */
static void count_next(struct counting *counting, struct part *parts)
{
    struct ms_object_table *table = counting->table;
    size_t threads = ms_helpers_threads(table->input->helpers);
    size_t most = threads > 1 ? threads * MS_PARTS_PER_THREAD : 1;
    size_t voided = table->voided;
    size_t count = 0;
    for (uint32_t next = counting->owner; count < most && next < table->count; count++) {
        parts[count].table = table;
        parts[count].owner = next;
        parts[count].end = next = (uint32_t)MS_MIN(next + PART_OBJECTS, table->count);
    }
    ms_helpers_run(table->input->helpers, list_part, parts, count, sizeof(*parts));
    for (const struct part *part = parts; part < parts + count; part++) {
        if (table->voided == voided)
            count_listed(counting, part);
        count_up_to(counting, part->end);
    }
}

/*
 * Marks the objects that have more guesses than their counts allow. Strs are exempt: the table of
 * interned strs does not count its references, so they seem to have too many.
 */
static void judge_guesses(struct ms_object_table *table)
{
    for (uint32_t object = 0; object < table->count; object++) {
        uint8_t guesses = table->guesses[object];
        if (guesses && guesses < UINT8_MAX && table->unexplained[object] < 0 &&
            !(table->marks[object] & (MS_MARK_IMMORTAL | MS_MARK_DEFERRED)) &&
            ms_type_of(table, object)->shape != MS_SHAPE_STR)
            table->marks[object] |= table->unexplained[object] + guesses <= 0
                                        ? MS_MARK_SETTLED
                                        : MS_MARK_CONTESTED_FIELDS;
    }
}

void ms_counts_explain(struct ms_object_table *table)
{
    struct counting counting = {.ref_visitor = {.meet = count_reference}, .table = table};
    struct part parts[MS_PARTS_MAX] = {0};
    while (counting.owner < table->count)
        count_next(&counting, parts);
    for (size_t i = 0; i < MS_COUNT(parts); i++) {
        ms_vec_free(&parts[i].targets);
        ms_vec_free(&parts[i].open);
    }
    table->references = counting.found;
    judge_guesses(table);
    ms_space_free(table->guesses);
}

static bool points_at(const struct ms_object_table *table, uint32_t object, uint64_t block)
{
    if (!(table->marks[object] & MS_MARK_POINTS_AT_BLOCK))
        return false;
    const struct ms_heap_type *type = ms_type_of(table, object);
    uint32_t end = MS_MIN(type->fields_end, OWN_WORDS_MAX * sizeof(uint64_t));
    for (uint32_t offset = type->fields_start; offset < end; offset += sizeof(uint64_t)) {
        if (ms_copy_word(table->copy, table->addresses[object] + offset) - block <= OWN_OFFSET_MAX)
            return true;
    }
    return false;
}

static void count_word(struct ms_ref_visitor *ref_visitor, uint64_t address,
                       const struct ms_step *step)
{
    struct counting *counting = (struct counting *)ref_visitor;
    struct ms_object_table *table = counting->table;
    uint32_t object = ms_live_object_at(table, ms_without_tag(address));
    (void)step;
    if (object == MS_NO_OBJECT)
        return ms_object_table_note_pointer(table, address);
    uint16_t *marks = &table->marks[object];
    if (*marks & MS_MARK_IMMORTAL)
        return;
    bool is_back = points_at(table, object, counting->block);
    if (*marks & MS_MARK_DEFERRED)
        *marks |= MS_MARK_IN_BLOCK | MS_MARK_CONTESTED_BLOCKS;
    else if (table->unexplained[object] > 0 && is_back)
        *marks |= MS_MARK_IN_BLOCK | MS_MARK_POINTED_BACK_AT;
    else if (table->unexplained[object] > 0)
        *marks |= MS_MARK_IN_BLOCK;
    else if (!is_back)
        *marks |= MS_MARK_POINTED_AT | (*marks & MS_MARK_IN_BLOCK ? MS_MARK_CONTESTED_BLOCKS : 0);
    table->unexplained[object] -= !is_back && table->unexplained[object] > 0;
}

void ms_counts_explain_by_blocks(struct ms_object_table *table)
{
    struct counting counting = {.ref_visitor = {.meet = count_word}, .table = table};
    struct ms_allocation_cursor cursor = {0};
    for (struct ms_allocation block; ms_allocations_next(&table->allocations, &cursor, &block);) {
        counting.block = block.start;
        if (ms_object_table_is_spare(table, block))
            ms_storage_take_block(table, block);
        else
            ms_words_visit(table->copy, (struct ms_range){block.start, block.start + block.size},
                           &(struct ms_step){.kind = MS_STEP_IN_BLOCK}, &counting.ref_visitor);
    }
}
