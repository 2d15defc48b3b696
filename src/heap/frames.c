#include "memspy/heap/frames.h"

#include "memspy/python/frame.h"

static uint64_t word_at(const struct ms_population *population, uint64_t address, int64_t offset)
{
    return ms_has(offset) ? ms_copy_word(population->copy, address + offset) : 0;
}

static uint64_t reference_at(const struct ms_population *population, uint64_t address,
                             int64_t offset)
{
    return ms_untagged(word_at(population, address, offset));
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

static void visit_slots(const struct ms_population *population, uint64_t frame, uint64_t first,
                        uint64_t end, struct ms_referee *referee)
{
    struct ms_step step = {MS_STEP_LOCAL, .key = ms_frame_code(population->types.objects, frame)};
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
    visit_slots(population, frame, 0,
                MS_MIN(ms_frame_recorded_slots(population->types.objects, frame), room), referee);
    visit_specials(population, frame, address, referee);
}

void ms_frame_visit_running(const struct ms_population *population, uint64_t frame,
                            struct ms_referee *referee)
{
    if (!ms_has(population->layout->frame_function)) {
        referee->meet(referee, frame, &(struct ms_step){MS_STEP_INNER_PART, .text = " → frame"});
        return;
    }
    visit_slots(population, frame, 0, ms_frame_local_count(population->types.objects, frame),
                referee);
    visit_specials(population, frame, 0, referee);
}

void ms_frame_visit_temporaries(const struct ms_population *population, uint64_t frame,
                                struct ms_referee *referee)
{
    visit_slots(population, frame, ms_frame_local_count(population->types.objects, frame),
                ms_frame_room(population->types.objects, frame), referee);
}
