#include "memspy/report/label.h"

#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"

/* Escapes @text, which it frees. */
static char *finish(char *text, const char *also)
{
    ms_autofree char *raw = text;
    return ms_escape(raw, also);
}

static char *compose(const struct ms_frame *frame, const char *place, int line, const char *also)
{
    if (!place)
        return ms_escape(frame->function, also);
    return finish(line ? ms_format("%s (%s:%d)", frame->function, place, line)
                       : ms_format("%s (%s)", frame->function, place),
                  also);
}

char *ms_frame_label(const struct ms_frame *frame)
{
    return compose(frame, frame->line ? frame->file : frame->module ?: frame->file, frame->line, ";");
}

/* The file with its folder, which tells one __init__.py from another. */
static const char *last_two_parts(const char *path)
{
    const char *name = ms_basename(path);
    const char *slash = name > path ? memrchr(path, '/', (size_t)(name - path) - 1) : NULL;
    return slash ? slash + 1 : path;
}

char *ms_short_label(const struct ms_frame *frame, bool with_line)
{
    int line = with_line ? frame->line : 0;
    bool by_file = frame->file && (line || !frame->module);
    return compose(frame, by_file ? last_two_parts(frame->file) : frame->module, line, "");
}

char *ms_thread_text(const struct ms_thread *thread)
{
    const char *name = thread->name ?: thread->kernel_name;
    return finish(thread->inner_tid == thread->tid
                      ? ms_format("thread %d (%s)", thread->tid, name)
                      : ms_format("thread %d/%d (%s)", thread->tid, thread->inner_tid, name),
                  ";");
}
