#include "memspy/report/dump_verdicts.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/report/dump_words.h"
#include "memspy/report/label.h"

#define STRANDED_SHOWN 5

/* Adds a verdict line made of the thread's name and @text, which it frees. */
static struct ms_verdict_line *add_line(const struct ms_explanation *explanation, const char *kind,
                                        pid_t tid, ms_buffer *text, ms_verdict_lines *ret)
{
    ms_buffer whole = {0};
    ms_add_thread_name(&whole, explanation, tid);
    ms_buffer_add(&whole, text->items, text->count);
    ms_vec_free(text);
    ms_vec_push(ret, (struct ms_verdict_line){kind, ms_finish_text(&whole)});
    ms_vec_push(&ms_vec_last(ret)->threads, tid);
    return ms_vec_last(ret);
}

static void add_signal(const struct ms_explanation *explanation, ms_verdict_lines *ret)
{
    const struct ms_core_signal *signal = &explanation->signal;
    bool is_fault = ms_core_signal_has_address(signal);
    ms_buffer text = {0};
    ms_buffer_add_format(&text, " took %s (%s)", signal->name, strsignal(signal->number));
    if (is_fault)
        ms_buffer_add_format(&text, " at address 0x%" PRIx64, signal->address);
    if (is_fault && signal->number == SIGSEGV && signal->code <= SEGV_ACCERR)
        ms_buffer_add_text(&text, signal->code == SEGV_MAPERR ? ", which is not mapped"
                                                              : ", which forbids that access");
    if (signal->sender && ms_explained_thread(explanation, signal->sender))
        ms_buffer_add_text(&text, ", raised by the process itself, as abort() and faulthandler do");
    else if (signal->sender)
        ms_buffer_add_format(&text, ", sent by process %d", signal->sender);
    add_line(explanation, "fatal signal", signal->tid, &text, ret);
}

static void add_deadlock(const struct ms_explanation *explanation, const char *kind,
                         const pid_t *tids, size_t count, ms_verdict_lines *ret)
{
    ms_buffer text = {0};
    bool is_inferred = false;
    enum ms_way_out way_out = MS_WAY_OUT_NONE;
    for (size_t i = 0; i < count; i++) {
        ms_buffer_add_text(&text, i ? ", which waits " : " waits ");
        const struct ms_wait *wait = &ms_explained_thread(explanation, tids[i])->wait;
        ms_add_brief_wait(&text, explanation, wait);
        is_inferred |= wait->is_owner_inferred;
        /* That an owner has ended stays true, whatever ends the wait. */
        if (!way_out && !wait->has_owner_ended)
            way_out = wait->way_out;
    }
    ms_buffer_add_text(&text, ms_way_out_words(way_out));
    struct ms_verdict_line *line = add_line(explanation, kind, tids[0], &text, ret);
    line->is_inferred = is_inferred || way_out;
    for (size_t i = 1; i < count; i++)
        ms_vec_push(&line->threads, tids[i]);
}

static void add_stall(const struct ms_explanation *explanation, ms_verdict_lines *ret)
{
    struct ms_stall stall = explanation->stall;
    const struct ms_explained_thread *holder = ms_explained_thread(explanation, stall.holder);
    ms_buffer text = {0};
    ms_buffer_add_text(&text, holder->sample.state & MS_STATE_IN_GC
                                  ? " holds the GIL in a collection"
                                  : " holds the GIL in a C call");
    if (stall.function) {
        ms_autofree char *label = ms_short_label(
            &(struct ms_frame){.line = stall.line, .function = stall.function, .file = stall.file},
            true);
        ms_buffer_add_format(&text, " from %s", label);
    }
    if (stall.watched)
        ms_buffer_add_format(&text, ", for %s at least", ms_duration_text(stall.watched).text);
    ms_buffer_add_format(&text, ", while %zu thread%s for it", stall.waiters,
                         stall.waiters == 1 ? " waits" : "s wait");
    add_line(explanation, "stall", stall.holder, &text, ret);
}

/* A thread that waits for its own event loop has a sentence of its own. */
static bool is_told_as_hang(const struct ms_explanation *explanation, const ms_pid_list *cycle)
{
    ms_vec_each(hang, &explanation->hangs) {
        if (hang->kind == MS_HANG_LOOP && hang->steps.items[0].tid == cycle->items[0])
            return true;
    }
    return false;
}

void ms_verdict_lines_add(const struct ms_explanation *explanation, ms_verdict_lines *ret)
{
    if (explanation->signal.number)
        add_signal(explanation, ret);
    ms_vec_each(cycle, &explanation->deadlocks) {
        if (!is_told_as_hang(explanation, cycle))
            add_deadlock(explanation, "deadlock", cycle->items, cycle->count, ret);
    }
    ms_vec_each(hang, &explanation->hangs)
        ms_vec_push(ret, ms_hang_verdict(hang));
    for (size_t i = 0; i < MS_MIN(explanation->stranded.count, STRANDED_SHOWN); i++)
        add_deadlock(explanation, "abandoned lock", &explanation->stranded.items[i], 1, ret);
    if (explanation->stall.holder)
        add_stall(explanation, ret);
}

void ms_verdict_lines_free(ms_verdict_lines *lines)
{
    ms_vec_each(line, lines) {
        free(line->text);
        ms_vec_free(&line->threads);
        ms_vec_free(&line->processes);
    }
    ms_vec_free(lines);
}
