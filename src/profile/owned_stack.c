#include "memspy/profile/owned_stack.h"

void ms_owned_stack_set(struct ms_owned_stack *owned, const struct ms_profile *profile,
                        uint32_t stack)
{
    ms_ids ids = {0};
    ms_stack_frames(&profile->stacks, stack, &ids);
    ms_owned_stack_free(owned);
    ms_vec_each(id, &ids) {
        struct ms_frame frame = profile->frames.items[*id];
        frame.function = ms_intern(&owned->strings, frame.function);
        frame.file = ms_intern(&owned->strings, frame.file);
        frame.module = ms_intern(&owned->strings, frame.module);
        frame.source = ms_intern(&owned->strings, frame.source);
        ms_vec_push(&owned->frames, frame);
    }
    ms_vec_free(&ids);
}

uint32_t ms_owned_stack_add_to(const struct ms_owned_stack *owned, struct ms_profile *profile)
{
    uint32_t stack = MS_EMPTY_STACK;
    ms_vec_each(frame, &owned->frames)
        stack = ms_stack_push(&profile->stacks, stack, ms_profile_frame(profile, *frame));
    return stack;
}

void ms_owned_stack_free(struct ms_owned_stack *owned)
{
    ms_vec_free(&owned->frames);
    ms_strings_free(&owned->strings);
    *owned = (struct ms_owned_stack){0};
}
