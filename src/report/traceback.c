#include "memspy/report/traceback.h"

#include "memspy/base/text.h"

/* As in Python's own tracebacks. */
#define REPEATS_SHOWN 3

void ms_dump_put(const struct ms_dump_page *page, const char *style, const char *text)
{
    bool styled = page->colour && style;
    fputs(styled ? style : "", page->out);
    ms_put_escaped(page->out, text, "");
    fputs(styled ? "\033[0m" : "", page->out);
}

static void write_python_frame(const struct ms_dump_page *page, const struct ms_frame *frame)
{
    fputs("  File \"", page->out);
    ms_dump_put(page, NULL, frame->file);
    if (frame->line)
        fprintf(page->out, "\", line %d, in ", frame->line);
    else
        fputs("\", line unknown, in ", page->out);
    ms_dump_put(page, MS_CYAN, frame->function);
    fputc('\n', page->out);

    bool changed = false;
    ms_autofree char *source = page->sources.line(page->sources.context, page->dump->index,
                                                  frame->file, frame->line, &changed);
    if (!source || !*source)
        return;
    fputs("    ", page->out);
    ms_dump_put(page, NULL, source);
    if (changed)
        ms_dump_put(page, MS_YELLOW, "  [the file changed after the process started]");
    fputc('\n', page->out);
}

static void write_native_frame(const struct ms_dump_page *page, const struct ms_frame *frame)
{
    ms_autofree char *source =
        frame->line ? ms_format(", %s:%d", frame->file, frame->line) : ms_strdup("");
    ms_autofree char *place =
        ms_format(" (%s%s%s)", frame->module, source, frame->inlined ? ", inlined" : "");
    ms_dump_put(page, MS_DIM, "  Native ");
    ms_dump_put(page, NULL, frame->function);
    ms_dump_put(page, MS_DIM, place);
    fputc('\n', page->out);
}

static void write_frame(const struct ms_dump_page *page, const struct ms_frame *frame)
{
    if (frame->kind == MS_FRAME_PYTHON) {
        write_python_frame(page, frame);
    } else if (frame->kind == MS_FRAME_NATIVE) {
        write_native_frame(page, frame);
    } else {
        fputs("  ", page->out);
        ms_dump_put(page, MS_YELLOW, frame->function);
        fputc('\n', page->out);
    }
}

static void write_variables(const struct ms_dump_page *page, const ms_variables *variables)
{
    ms_vec_each(variable, variables) {
        fputs("      ", page->out);
        ms_dump_put(page, MS_BOLD, variable->name);
        fputs(" = ", page->out);
        ms_dump_put(page, NULL, variable->value);
        fputc('\n', page->out);
    }
}

void ms_write_traceback(const struct ms_dump_page *page, uint32_t stack, const ms_locals *locals)
{
    const struct ms_profile *profile = page->dump->profile;
    size_t repeats_shown = locals->count ? SIZE_MAX : REPEATS_SHOWN;
    size_t python_frames = 0;
    ms_ids frames = {0};
    ms_stack_frames(&profile->stacks, stack, &frames);
    for (size_t first = 0, end = 0; first < frames.count; first = end) {
        const struct ms_frame *frame = &profile->frames.items[frames.items[first]];
        for (; end < frames.count && frames.items[end] == frames.items[first]; end++) {
            if (end - first < repeats_shown)
                write_frame(page, frame);
            if (frame->kind == MS_FRAME_PYTHON && python_frames < locals->count)
                write_variables(page, &locals->items[python_frames++]);
        }
        if (end - first > repeats_shown)
            fprintf(page->out, "  [Previous line repeated %zu more time%s]\n",
                    end - first - repeats_shown, ms_plural(end - first - repeats_shown));
    }
    if (!frames.count)
        fputs("  (no Python frames)\n", page->out);
    ms_vec_free(&frames);
}
