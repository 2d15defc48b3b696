#include "memspy/report/frame_json.h"

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

json_t *ms_frame_json(const struct ms_frame *frame)
{
    static const char *const kinds[] = {
        [MS_FRAME_PYTHON] = "python",
        [MS_FRAME_NATIVE] = "native",
        [MS_FRAME_GAP] = "gap",
        [MS_FRAME_TRUNCATED] = "truncated",
    };
    bool native = frame->kind != MS_FRAME_PYTHON;
    return json_pack("{ss so so* so so so* so*}", "kind", kinds[frame->kind], "function",
                     ms_json_text(frame->function), "module",
                     native ? ms_json_text(frame->module) : NULL, "file", ms_json_text(frame->file),
                     "line", frame->line ? json_integer(frame->line) : json_null(), "inlined",
                     native ? json_boolean(frame->inlined) : NULL, "guessed",
                     native ? json_boolean(frame->guessed) : NULL);
}

json_t *ms_moment_json(const struct ms_profile *profile, uint64_t date)
{
    return json_real(ms_seconds(date - MS_MIN(date, profile->recording.start)));
}

json_t *ms_place_json(const struct ms_profile *profile, uint32_t index, bool with_line)
{
    const struct ms_frame *frame = &profile->frames.items[index];
    bool by_module = frame->module && !(with_line && frame->line);
    return json_pack("{so so so*}", "function", ms_json_text(frame->function), "file",
                     ms_json_text(by_module ? frame->module : frame->file), "line",
                     !with_line    ? NULL
                     : frame->line ? json_integer(frame->line)
                                   : json_null());
}

json_t *ms_stack_json(const struct ms_profile *profile, uint32_t stack)
{
    json_t *frames = json_array();
    ms_ids indexes = {0};
    ms_stack_frames(&profile->stacks, stack, &indexes);
    ms_vec_each(index, &indexes)
        json_array_append_new(frames, ms_frame_json(&profile->frames.items[*index]));
    ms_vec_free(&indexes);
    return frames;
}
