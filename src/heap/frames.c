#include "memspy/heap/frames.h"

#define SLOTS_MAX (1 << 16)
/* Of a word in a frame, from 3.14: with both bits set it is a number and no reference. */
#define REFERENCE_TAGS 3

static uint64_t word_at(const struct ms_population *population, uint64_t address, int64_t offset)
{
    return ms_has(offset) ? ms_copy_word(population->copy, address + offset) : 0;
}

static uint64_t reference_at(const struct ms_population *population, uint64_t address,
                             int64_t offset)
{
    uint64_t word = word_at(population, address, offset);
    return (word & REFERENCE_TAGS) == REFERENCE_TAGS ? 0 : word & ~(uint64_t)REFERENCE_TAGS;
}

uint64_t ms_frame_of(const struct ms_population *population, uint32_t object)
{
    const struct ms_layout *layout = population->layout;
    uint64_t address = population->addresses[object];
    if (ms_type_of(population, object)->shape == MS_SHAPE_GENERATOR)
        return address + layout->generator_frame;
    return ms_has(layout->frame_object_frame)
               ? word_at(population, address, layout->frame_object_frame)
               : address;
}

uint64_t ms_frame_code(const struct ms_population *population, uint64_t frame)
{
    return reference_at(population, frame, population->layout->frame_code);
}

/* Up to 3.10 the names are in three tuples. With a @number past them all, *@ret is their count. */
static uint64_t find_name(const struct ms_population *population, uint64_t code, uint64_t number,
                          uint64_t *ret)
{
    const struct ms_layout *layout = population->layout;
    const int64_t lists[] = {layout->code_local_names, layout->code_cell_names,
                             layout->code_free_names};
    *ret = 0;
    for (size_t i = 0; i < MS_COUNT(lists); i++) {
        uint64_t names = word_at(population, code, lists[i]);
        uint64_t count = names ? word_at(population, names, layout->object_size) : 0;
        if (count > SLOTS_MAX)
            return 0;
        if (number - *ret < count)
            return word_at(population, names + (number - *ret) * sizeof(uint64_t),
                           layout->tuple_items);
        *ret += count;
    }
    return 0;
}

uint64_t ms_local_name(const struct ms_population *population, uint64_t code, uint64_t number)
{
    uint64_t before;
    return find_name(population, code, number, &before);
}

static uint64_t local_count(const struct ms_population *population, uint64_t frame)
{
    uint64_t count;
    find_name(population, ms_frame_code(population, frame), UINT32_MAX, &count);
    return count;
}

uint64_t ms_frame_room(const struct ms_population *population, uint64_t frame)
{
    uint32_t stack_size = (uint32_t)word_at(population, ms_frame_code(population, frame),
                                            population->layout->code_stack_size);
    return local_count(population, frame) + (stack_size <= SLOTS_MAX ? stack_size : 0);
}

static void visit_slots(const struct ms_population *population, uint64_t frame, uint64_t first,
                        uint64_t end, struct ms_referee *referee)
{
    struct ms_step step = {MS_STEP_LOCAL, .key = ms_frame_code(population, frame)};
    for (step.number = first; step.number < end; step.number++) {
        uint64_t address = reference_at(population, frame + step.number * sizeof(uint64_t),
                                        population->layout->frame_locals);
        if (address)
            referee->meet(referee, address, &step);
    }
}

/* Up to 3.10 these are fields of the frame object, and are found as such. */
static void visit_specials(const struct ms_population *population, uint64_t frame, uint64_t self,
                           struct ms_referee *referee)
{
    const struct ms_layout *layout = population->layout;
    const int64_t fields[] = {layout->frame_code, layout->frame_function, layout->frame_mapping,
                              layout->frame_object};
    for (size_t i = 0; i < MS_COUNT(fields) && ms_has(layout->frame_function); i++) {
        uint64_t address = reference_at(population, frame, fields[i]);
        if (address && address != self)
            referee->meet(referee, address, &(struct ms_step){MS_STEP_UNNAMED});
    }
}

/* The variables and the part of the stack that is on record. */
static uint64_t slots_in_use(const struct ms_population *population, uint64_t frame)
{
    const struct ms_layout *layout = population->layout;
    uint64_t locals = local_count(population, frame);
    uint64_t count;
    if (ms_has(layout->frame_stack_pointer))
        count = (word_at(population, frame, layout->frame_stack_pointer) - frame -
                 layout->frame_locals) /
                sizeof(uint64_t);
    else if (ms_has(layout->frame_stack_top))
        count = (uint32_t)word_at(population, frame, layout->frame_stack_top);
    else
        count = locals + (uint32_t)word_at(population, frame, layout->frame_stack_depth);
    return count <= ms_frame_room(population, frame) ? count : locals;
}

void ms_frame_visit_own(const struct ms_population *population, uint32_t object,
                        struct ms_referee *referee)
{
    const struct ms_layout *layout = population->layout;
    uint64_t address = population->addresses[object];
    uint64_t frame = ms_frame_of(population, object);
    bool is_own =
        ms_type_of(population, object)->shape == MS_SHAPE_GENERATOR
            ? (int8_t)word_at(population, address, layout->generator_state) !=
                  layout->generator_cleared
            : !ms_has(layout->frame_object_data) || frame == address + layout->frame_object_data;
    if (!is_own)
        return;
    uint64_t room = ms_size_of(population, object) / sizeof(uint64_t);
    visit_slots(population, frame, 0, MS_MIN(slots_in_use(population, frame), room), referee);
    visit_specials(population, frame, address, referee);
}

void ms_frame_visit_running(const struct ms_population *population, uint64_t frame,
                            struct ms_referee *referee)
{
    if (!ms_has(population->layout->frame_function)) {
        referee->meet(referee, frame, &(struct ms_step){MS_STEP_INNER_PART, .text = " → frame"});
        return;
    }
    visit_slots(population, frame, 0, local_count(population, frame), referee);
    visit_specials(population, frame, 0, referee);
}

void ms_frame_visit_temporaries(const struct ms_population *population, uint64_t frame,
                                struct ms_referee *referee)
{
    visit_slots(population, frame, local_count(population, frame), ms_frame_room(population, frame),
                referee);
}
