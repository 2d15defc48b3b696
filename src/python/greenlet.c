#include "memspy/python/greenlet.h"

#include "memspy/base/text.h"
#include "memspy/target/arch.h"

#define TYPES_MAX 1024
/* The slot of a greenlet that points at its C++ implementation, the "inner part". */
#define GREENLET_INNER_PART 2
/* The inner part's fields move between releases, so this many words of it are searched. */
#define INNER_WORDS_SEARCHED 48

/* greenlet's StackState, which comes just before the top frame in the inner part. */
struct saved_stack {
    uint64_t start;
    uint64_t end;
    uint64_t copy;
    uint64_t copied_size;
    uint64_t previous;
    uint64_t context;
};

/*
 * Greenlets share one C stack, so a suspended one's entry frames may have been copied to the heap.
 * This reader redirects reads of those addresses to the copy.
 */
struct parked_reader {
    struct ms_reader reader;
    struct ms_reader *source;
    struct saved_stack stack;
};

static size_t gather(struct ms_reader *reader, const struct ms_span *spans, size_t count)
{
    struct parked_reader *parked = (struct parked_reader *)reader;
    size_t total = 0;
    for (const struct ms_span *span = spans; span < spans + count; total += span++->size) {
        uint64_t offset = span->address - parked->stack.start;
        size_t moved = offset < parked->stack.copied_size
                           ? MS_MIN(span->size, parked->stack.copied_size - offset)
                           : 0;
        if (!ms_peek(parked->source, parked->stack.copy + offset, span->into, moved) ||
            !ms_peek(parked->source, span->address + moved, (char *)span->into + moved,
                     span->size - moved))
            break;
    }
    return total;
}

void ms_greenlet_types(struct ms_object_reader *object_reader, const struct ms_states *states,
                       ms_object_list *ret)
{
    struct ms_objects objects = object_reader->objects;
    ms_dict_items subclasses = {0};
    size_t next = ret->count;
    ms_vec_each(interpreter, &states->interpreters) {
        uint64_t type =
            ms_module_global(objects, interpreter->address, "greenlet._greenlet", "greenlet");
        if (ms_kind_of(object_reader, type) == MS_KIND_TYPE)
            ms_vec_push(ret, type);
    }
    for (; next < ret->count && ret->count < TYPES_MAX; next++) {
        ms_dict_read(objects,
                     ms_object_field(objects, ret->items[next], objects.layout->type_subclasses),
                     TYPES_MAX, &subclasses);
        ms_vec_each(weak, &subclasses) {
            uint64_t type = ms_object_slot(objects, weak->value, 0);
            if (ms_kind_of(object_reader, type) == MS_KIND_TYPE)
                ms_vec_push(ret, type);
        }
    }
    ms_vec_free(&subclasses);
}

bool ms_greenlet_is_unknown(struct ms_objects objects, const struct ms_states *states)
{
    bool is_unknown = false;
    ms_vec_each(interpreter, &states->interpreters) {
        ms_autofree char *version = ms_str_text(
            objects, ms_module_global(objects, interpreter->address, "greenlet", "__version__"));
        is_unknown |= version && !ms_starts_with(version, "2.") && !ms_starts_with(version, "3.");
    }
    return is_unknown;
}

/* The inner part starts with its vtable pointer, and points back at the greenlet. */
bool ms_is_greenlet(struct ms_objects objects, uint64_t address)
{
    uint64_t inner = ms_object_slot(objects, address, GREENLET_INNER_PART);
    uint64_t words[INNER_WORDS_SEARCHED] = {0};
    if (!inner || !ms_object_is_alive(objects, address))
        return false;
    objects.reader->gather(
        objects.reader, &(struct ms_span){.address = inner, .size = sizeof(words), .into = words},
        1);
    for (size_t i = 1; i < MS_COUNT(words); i++) {
        if (words[i] == address)
            return words[0] > UINT32_MAX;
    }
    return false;
}

/* Returns the top frame, or 0: the first field that is a frame and follows a plausible @stack. */
static uint64_t find_top_frame(struct ms_object_reader *object_reader, uint64_t greenlet,
                               struct saved_stack *stack)
{
    struct ms_objects objects = object_reader->objects;
    uint64_t inner = ms_object_slot(objects, greenlet, GREENLET_INNER_PART);
    for (uint64_t i = 0; i < INNER_WORDS_SEARCHED / 2; i++) {
        uint64_t address = inner + i * sizeof(uint64_t);
        if (!ms_peek(objects.reader, address, stack, sizeof(*stack)))
            break;
        if (stack->start < MS_PAGE_SIZE || stack->start >= stack->end ||
            stack->copied_size > MS_MIN(stack->end - stack->start, UINT32_MAX) ||
            !stack->copy != !stack->copied_size)
            continue;
        uint64_t frame = ms_object_word(objects, address + sizeof(*stack));
        if (ms_kind_of(object_reader, frame) == MS_KIND_FRAME)
            return ms_has(objects.layout->frame_object_frame)
                       ? ms_object_field(objects, frame, objects.layout->frame_object_frame)
                       : frame;
    }
    return 0;
}

int ms_greenlet_read(struct ms_frame_reader *reader, uint64_t greenlet, ms_places *places,
                     bool *is_main, struct ms_error *err)
{
    struct ms_objects objects = reader->object_reader->objects;
    struct parked_reader parked = {.reader = {.gather = gather}, .source = objects.reader};
    uint64_t top = ms_is_greenlet(objects, greenlet)
                       ? find_top_frame(reader->object_reader, greenlet, &parked.stack)
                       : 0;
    *is_main = top && parked.stack.end == UINT64_MAX;
    ms_python_stack_clear(&reader->stack);
    if (ms_python_stack_add_chain(
            &reader->stack, (struct ms_objects){.reader = &parked.reader, .layout = objects.layout},
            top, 0, err) < 0 ||
        ms_python_stack_identify(&reader->stack, reader->codes, objects, err) < 0 ||
        ms_python_stack_finish(&reader->stack, reader->codes, objects, err) < 0)
        return -1;
    ms_places_add_stack(places, &reader->stack);
    return 0;
}
