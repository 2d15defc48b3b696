#include "memspy/report/traceback.h"

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"

/* As in Python's own tracebacks. */
#define REPEATS_SHOWN 3
#define CYCLE_LENGTH_MAX 64
/* A worker's frames from before its fork are left out from this many on. */
#define INHERITED_FRAMES_MIN 12

void ms_dump_put(const struct ms_dump_page *page, const char *style, const char *text)
{
    bool styled = page->colour && style;
    fputs(styled ? style : "", page->out);
    ms_put_escaped(page->out, text, "");
    fputs(styled ? "\033[0m" : "", page->out);
}

void ms_dump_remark(const struct ms_dump_page *page, const char *prefix, const char *text)
{
    fputs(prefix, page->out);
    ms_dump_put(page, MS_YELLOW, text);
    fputc('\n', page->out);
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
        ms_format(" (%s%s%s%s)", frame->module, source, frame->inlined ? ", inlined" : "",
                  frame->guessed ? ", guessed" : "");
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

struct cycle {
    size_t length;
    size_t rounds;
};

/* Recursion through C, or through several functions, repeats more than one frame. */
static struct cycle cycle_at(const uint32_t *frames, size_t count)
{
    struct cycle best = {.length = 1, .rounds = 1};
    for (size_t length = 1; length <= CYCLE_LENGTH_MAX; length++) {
        size_t end = length;
        while (end < count && frames[end] == frames[end - length])
            end++;
        size_t rounds = end / length;
        if (rounds > REPEATS_SHOWN && rounds * length > best.rounds * best.length)
            best = (struct cycle){.length = length, .rounds = rounds};
    }
    return best;
}

/* Returns how many frames a worker of multiprocessing, or of celery, has from its parent. */
static size_t count_inherited(const struct ms_profile *profile, const ms_ids *frames)
{
    for (size_t i = frames->count; i-- > 0;) {
        const struct ms_frame *frame = &profile->frames.items[frames->items[i]];
        if (frame->kind == MS_FRAME_PYTHON && ms_ends_with(frame->function, "_launch") &&
            ms_ends_with(frame->file, "/popen_fork.py"))
            return i + 1 < frames->count ? i + 1 : 0;
    }
    return 0;
}

void ms_write_traceback(const struct ms_dump_page *page, uint32_t stack, const ms_locals *locals)
{
    const struct ms_profile *profile = page->dump->profile;
    size_t python_frames = 0;
    ms_ids frames = {0};
    ms_stack_frames(&profile->stacks, stack, &frames);
    size_t first = page->is_child && !locals->count ? count_inherited(profile, &frames) : 0;
    first = first < INHERITED_FRAMES_MIN ? 0 : first;
    if (first)
        fprintf(page->out, "  [%zu frames from before the fork; --json has them]\n", first);
    while (first < frames.count) {
        struct cycle cycle = locals->count ? (struct cycle){.length = 1, .rounds = 1}
                                           : cycle_at(frames.items + first, frames.count - first);
        size_t shown = MS_MIN(cycle.rounds, REPEATS_SHOWN);
        for (size_t i = 0; i < shown * cycle.length; i++) {
            const struct ms_frame *frame = &profile->frames.items[frames.items[first + i]];
            write_frame(page, frame);
            if (frame->kind == MS_FRAME_PYTHON && python_frames < locals->count)
                write_variables(page, &locals->items[python_frames++]);
        }
        if (cycle.rounds > shown) {
            ms_autofree char *what =
                cycle.length == 1 ? ms_strdup("line") : ms_format("%zu frames", cycle.length);
            fprintf(page->out, "  [Previous %s repeated %zu more time%s]\n", what,
                    cycle.rounds - shown, ms_plural(cycle.rounds - shown));
        }
        first += cycle.rounds * cycle.length;
    }
    if (!frames.count)
        fputs("  (no Python frames)\n", page->out);
    ms_vec_free(&frames);
}
