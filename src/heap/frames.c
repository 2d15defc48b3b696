#include "memspy/heap/frames.h"

#include "memspy/python/frame.h"

static uint64_t word_at(const struct ms_object_table *table, uint64_t address, int64_t offset)
{
    return ms_has(offset) ? ms_copy_word(table->copy, address + offset) : 0;
}

static uint64_t reference_at(const struct ms_object_table *table, uint64_t address, int64_t offset)
{
    return ms_untagged(word_at(table, address, offset));
}

uint64_t ms_frame_of(const struct ms_object_table *table, uint32_t object)
{
    const struct ms_layout *layout = table->layout;
    uint64_t address = table->addresses[object];
    if (ms_type_of(table, object)->shape == MS_SHAPE_GENERATOR)
        return address + layout->generator_frame;
    return ms_has(layout->frame_object_frame) ? word_at(table, address, layout->frame_object_frame)
                                              : address;
}

static void visit_slots(const struct ms_object_table *table, uint64_t frame, uint64_t first,
                        uint64_t end, struct ms_ref_visitor *ref_visitor)
{
    struct ms_step step = {.kind = MS_STEP_LOCAL,
                           .key = ms_frame_code(table->types.objects, frame)};
    for (step.number = first; step.number < end; step.number++) {
        uint64_t address = reference_at(table, frame + step.number * sizeof(uint64_t),
                                        table->layout->frame_locals);
        if (address)
            ref_visitor->meet(ref_visitor, address, &step);
    }
}

/*
 * Visits a frame's code, function, locals mapping and frame object. Up to 3.10 there is nothing to
 * do, since the frame is an object whose fields are visited like any others.
 */
static void visit_specials(const struct ms_object_table *table, uint64_t frame, uint64_t self,
                           struct ms_ref_visitor *ref_visitor)
{
    const struct ms_layout *layout = table->layout;
    const int64_t fields[] = {layout->frame_code, layout->frame_function, layout->frame_mapping,
                              layout->frame_object};
    for (size_t i = 0; i < MS_COUNT(fields) && ms_has(layout->frame_function); i++) {
        uint64_t address = reference_at(table, frame, fields[i]);
        if (address && address != self)
            ref_visitor->meet(ref_visitor, address, &(struct ms_step){.kind = MS_STEP_UNNAMED});
    }
}

void ms_frame_visit_own(const struct ms_object_table *table, uint32_t object,
                        struct ms_ref_visitor *ref_visitor)
{
    const struct ms_layout *layout = table->layout;
    uint64_t address = table->addresses[object];
    uint64_t frame = ms_frame_of(table, object);
    bool is_own =
        ms_type_of(table, object)->shape == MS_SHAPE_GENERATOR
            ? (int8_t)word_at(table, address, layout->generator_state) != layout->generator_cleared
            : !ms_has(layout->frame_object_data) || frame == address + layout->frame_object_data;
    if (!is_own)
        return;
    uint64_t room = ms_size_of(table, object) / sizeof(uint64_t);
    visit_slots(table, frame, 0, MS_MIN(ms_frame_recorded_slots(table->types.objects, frame), room),
                ref_visitor);
    visit_specials(table, frame, address, ref_visitor);
}

void ms_frame_visit_running(const struct ms_object_table *table, uint64_t frame,
                            struct ms_ref_visitor *ref_visitor)
{
    if (!ms_has(table->layout->frame_function)) {
        ref_visitor->meet(ref_visitor, frame,
                          &(struct ms_step){.kind = MS_STEP_INNER_PART, .text = " → frame"});
        return;
    }
    visit_slots(table, frame, 0, ms_frame_local_count(table->types.objects, frame), ref_visitor);
    visit_specials(table, frame, 0, ref_visitor);
}

void ms_frame_visit_temporaries(const struct ms_object_table *table, uint64_t frame,
                                struct ms_ref_visitor *ref_visitor)
{
    visit_slots(table, frame, ms_frame_local_count(table->types.objects, frame),
                ms_frame_slot_count(table->types.objects, frame), ref_visitor);
}
