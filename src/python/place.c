#include "memspy/python/place.h"
#include "memspy/python/stack.h"

void ms_places_add(ms_places *places, struct ms_place place)
{
    ms_function_share(place.function);
    ms_vec_push(places, place);
}

void ms_places_add_stack(ms_places *places, const struct ms_python_stack *stack)
{
    for (size_t i = stack->frames.count; i-- > 0;) {
        const struct ms_python_frame *frame = &stack->frames.items[i];
        ms_places_add(places, (struct ms_place){.function = frame->code->function,
                                                .frame = frame->address,
                                                .position = frame->position,
                                                .offset = frame->offset,
                                                .line = frame->line});
    }
}

bool ms_places_are_unchanged(const ms_places *places, struct ms_objects objects)
{
    const struct ms_layout *layout = objects.layout;
    bool is_pointer = ms_has(layout->frame_instruction);
    ms_autofree struct ms_span *spans = ms_alloc(places->count * sizeof(*spans));
    ms_autofree int64_t *words = ms_alloc(places->count * sizeof(*words));
    size_t count = 0;
    for (size_t i = 0; i < places->count; i++) {
        uint64_t frame = places->items[i].frame;
        if (frame)
            spans[count++] =
                (struct ms_span){.address = frame + (is_pointer ? layout->frame_instruction
                                                                : layout->frame_position),
                                 .size = sizeof(*words),
                                 .into = &words[i]};
    }
    bool holds = objects.reader->gather(objects.reader, spans, count) == count * sizeof(*words);
    for (size_t i = 0; holds && i < places->count; i++)
        holds = !places->items[i].frame ||
                places->items[i].position ==
                    (is_pointer ? words[i] : (int32_t)words[i] * layout->position_unit);
    return holds;
}

bool ms_place_is(const struct ms_place *place, const char *name, const char *file)
{
    return ms_function_is(place->function, name, file);
}

const struct ms_place *ms_places_find(const ms_places *places, const char *name, const char *file)
{
    for (size_t i = places->count; i-- > 0;) {
        if (ms_place_is(&places->items[i], name, file))
            return &places->items[i];
    }
    return NULL;
}

void ms_places_free(ms_places *places)
{
    ms_vec_each(place, places)
        ms_function_release(place->function);
    ms_vec_free(places);
}
