#include "memspy/base/alloc.h"
#include "memspy/base/text.h"
#include "memspy/report/dump.h"

/* As in Python's own tracebacks. */
#define REPEATS_SHOWN 3

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define CYAN "\033[36m"
#define YELLOW "\033[33m"

struct page {
    FILE *out;
    const struct ms_dump *dump;
    struct ms_source_finder sources;
    bool colour;
};

/* @text may be the target's. */
static void put(const struct page *page, const char *style, const char *text)
{
    bool styled = page->colour && style;
    fputs(styled ? style : "", page->out);
    ms_put_escaped(page->out, text, "");
    fputs(styled ? "\033[0m" : "", page->out);
}

static void write_python_frame(const struct page *page, const struct ms_frame *frame)
{
    fputs("  File \"", page->out);
    put(page, NULL, frame->file);
    if (frame->line)
        fprintf(page->out, "\", line %d, in ", frame->line);
    else
        fputs("\", line unknown, in ", page->out);
    put(page, CYAN, frame->function);
    fputc('\n', page->out);

    bool changed = false;
    ms_autofree char *source = page->sources.line(page->sources.context, page->dump->index,
                                                  frame->file, frame->line, &changed);
    if (!source || !*source)
        return;
    fputs("    ", page->out);
    put(page, NULL, source);
    if (changed)
        put(page, YELLOW, "  [the file changed after the process started]");
    fputc('\n', page->out);
}

static void write_native_frame(const struct page *page, const struct ms_frame *frame)
{
    ms_autofree char *source =
        frame->line ? ms_format(", %s:%d", frame->file, frame->line) : ms_strdup("");
    ms_autofree char *place =
        ms_format(" (%s%s%s)", frame->module, source, frame->inlined ? ", inlined" : "");
    put(page, DIM, "  Native ");
    put(page, NULL, frame->function);
    put(page, DIM, place);
    fputc('\n', page->out);
}

static void write_frame(const struct page *page, const struct ms_frame *frame)
{
    if (frame->kind == MS_FRAME_PYTHON) {
        write_python_frame(page, frame);
    } else if (frame->kind == MS_FRAME_NATIVE) {
        write_native_frame(page, frame);
    } else {
        fputs("  ", page->out);
        put(page, YELLOW, frame->function);
        fputc('\n', page->out);
    }
}

static void write_stack(const struct page *page, uint32_t stack)
{
    const struct ms_profile *profile = page->dump->profile;
    ms_ids frames = {0};
    ms_stack_frames(&profile->stacks, stack, &frames);
    for (size_t first = 0, end = 0; first < frames.count; first = end) {
        for (; end < frames.count && frames.items[end] == frames.items[first]; end++) {
            if (end - first < REPEATS_SHOWN)
                write_frame(page, &profile->frames.items[frames.items[end]]);
        }
        if (end - first > REPEATS_SHOWN)
            fprintf(page->out, "  [Previous line repeated %zu more time%s]\n",
                    end - first - REPEATS_SHOWN, ms_plural(end - first - REPEATS_SHOWN));
    }
    if (!frames.count)
        fputs("  (no Python frames)\n", page->out);
    ms_vec_free(&frames);
}

static const char *activity(const struct ms_dumped_thread *dumped)
{
    if (dumped->state & MS_STATE_ACTIVE)
        return "running";
    if (dumped->thread.kernel_state == 'T' || dumped->thread.kernel_state == 't')
        return "stopped";
    return dumped->thread.kernel_state == 'D' ? "in uninterruptible sleep" : "idle";
}

static void write_thread(const struct page *page, const struct ms_dumped_thread *dumped)
{
    static const struct {
        unsigned state;
        const char *text;
    } notes[] = {
        {MS_STATE_HAS_GIL, ", holds the GIL"},
        {MS_STATE_WANTS_GIL, ", waits for the GIL"},
        {MS_STATE_IN_GC, ", collecting garbage"},
        {MS_STATE_MAYBE_IN_GC, ", may be the one collecting garbage"},
    };
    const struct ms_thread *thread = &dumped->thread;
    ms_autofree char *title = thread->name
                                  ? ms_format("Thread %d \"%s\"", thread->tid, thread->name)
                                  : ms_format("Thread %d [%s]", thread->tid, thread->kernel_name);
    fputc('\n', page->out);
    put(page, BOLD, title);
    fprintf(page->out, " (%s", activity(dumped));
    for (size_t i = 0; i < MS_COUNT(notes); i++)
        fputs(dumped->state & notes[i].state ? notes[i].text : "", page->out);
    if (thread->inner_tid != thread->tid)
        fprintf(page->out, "; %d in its namespace", thread->inner_tid);
    fputs("), most recent call last:\n", page->out);

    if (dumped->problem) {
        fputs("  The stack could not be read: ", page->out);
        put(page, YELLOW, dumped->problem);
        fputc('\n', page->out);
    } else {
        write_stack(page, dumped->stack);
    }
}

static void write_process(struct page page, pid_t parent)
{
    FILE *out = page.out;
    const struct ms_dump *dump = page.dump;
    fprintf(out, "Process %d", dump->process.pid);
    if (dump->process.inner_pid != dump->process.pid)
        fprintf(out, " (%d in its namespace)", dump->process.inner_pid);
    if (parent)
        fprintf(out, ", under %d", parent);
    if (!dump->process.command) {
        fputs(" runs no Python itself.\n", out);
        return;
    }
    fputs(": ", out);
    put(&page, BOLD, dump->process.command);
    fprintf(out, "\nPython %s%s\n", dump->process.python_version,
            dump->process.free_threaded ? ", free-threaded" : "");

    ms_vec_each(thread, &dump->threads)
        write_thread(&page, thread);
    if (dump->hidden_threads)
        fprintf(out,
                "\nNot shown: %zu thread%s that Python does not know. Use --native to see them.\n",
                dump->hidden_threads, ms_plural(dump->hidden_threads));
}

/* NOLINTNEXTLINE(misc-no-recursion): a tree's depth is bounded */
static void write_tree(struct page page, pid_t parent)
{
    const struct ms_dump *dump = page.dump;
    write_process(page, parent);
    ms_vec_each(child, &dump->children) {
        fputc('\n', page.out);
        page.dump = child;
        write_tree(page, dump->process.pid);
    }
}

void ms_write_dump_text(FILE *out, const struct ms_dump *dump, struct ms_source_finder sources,
                        bool colour)
{
    write_tree((struct page){out, dump, sources, colour}, 0);
}
