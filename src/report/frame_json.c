#include "memspy/report/frame_json.h"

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
