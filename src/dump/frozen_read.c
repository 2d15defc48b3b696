/*
 * The first reading stops nothing, and stands if no thread ran meanwhile. Otherwise it has shown
 * which pages are needed, and the process is paused to copy those, and whatever the threads and
 * tasks that have moved lead to. If that copy still lacks a page, the next pause follows every
 * pointer.
 */
#include "memspy/dump/frozen_read.h"

#include "memspy/base/clock.h"
#include "memspy/dump/dump_reader.h"
#include "memspy/target/freeze.h"
#include "memspy/target/kernel.h"

#define PAUSES_MAX 6
#define COPIES_TO_DEEPEN 2
#define COPIES_MAX 8

struct sitting {
    struct ms_dump_reader dump_reader;
    struct ms_freeze freeze;
    ms_guide guide;
    ms_pid_list woken;
    bool follows_pointers;
    size_t copied_pages;
};

static struct ms_watched_thread *adopt(struct ms_sampled_process *sampled,
                                       const struct ms_frozen_thread *frozen)
{
    struct ms_watched_thread *thread =
        ms_sampled_process_thread(sampled, frozen->task.tid, ms_now());
    if (frozen->has_ended || frozen->stop.ended || !ms_thread_identify(thread))
        return NULL;
    thread->view = frozen->view;
    thread->run_count = frozen->run_count;
    /* One that wakes only to ask for the GIL again is as good as asleep. */
    thread->asleep = frozen->view.state == MS_TASK_BLOCKED ||
                     ms_syscall_is(&frozen->view.call, MS_SYSCALL_ON_FUTEX);
    return thread;
}

static void forget_views(struct ms_sampled_process *sampled)
{
    ms_map_each(entry, &sampled->threads)
        ((struct ms_watched_thread *)entry->pointer)->view.state = MS_TASK_GONE;
}

static void read_while_watching(void *context)
{
    struct sitting *sitting = context;
    forget_views(sitting->dump_reader.sampled);
    ms_vec_each(frozen, &sitting->freeze.threads)
        adopt(sitting->dump_reader.sampled, frozen);
    ms_dump_reader_read(&sitting->dump_reader);
    ms_freeze_check(&sitting->freeze, &sitting->woken);
}

static void copy_while_frozen(void *context)
{
    struct sitting *sitting = context;
    struct ms_dump_reader *dump_reader = &sitting->dump_reader;
    for (int copies = 0; copies < COPIES_MAX && (!copies || sitting->woken.count); copies++) {
        if (copies == COPIES_TO_DEEPEN)
            ms_freeze_deepen(&sitting->freeze);
        ms_read_cache_take(&dump_reader->copy, &dump_reader->sampled->process.reader,
                           &sitting->guide, (struct ms_range){0});
        forget_views(dump_reader->sampled);
        ms_vec_each(frozen, &sitting->freeze.threads) {
            bool has_moved =
                frozen->is_held ||
                frozen->run_count !=
                    ms_sampled_process_thread(dump_reader->sampled, frozen->task.tid, ms_now())
                        ->run_count;
            struct ms_watched_thread *thread = adopt(dump_reader->sampled, frozen);
            if (thread && (has_moved || sitting->follows_pointers))
                ms_dump_reader_touch_thread(dump_reader, thread);
        }
        ms_dump_reader_touch_tasks(dump_reader, sitting->follows_pointers);
        ms_freeze_check(&sitting->freeze, &sitting->woken);
    }
    sitting->copied_pages = dump_reader->copy.pages.count;
}

static bool has_read_late(const struct sitting *sitting)
{
    const struct ms_read_cache *copy = &sitting->dump_reader.copy;
    for (size_t i = sitting->copied_pages; i < copy->pages.count; i++) {
        if (copy->pages.items[i].copied.end)
            return true;
    }
    return false;
}

/* A thread can be stopped halfway through linking a frame, or between two tries for the GIL. */
static bool was_ill_timed(const struct ms_explanation *explanation, bool may_doubt)
{
    ms_samples samples = {0};
    bool is_torn = false;
    ms_vec_each(thread, &explanation->threads) {
        ms_vec_push(&samples, thread->sample);
        is_torn |= thread->sample.problem != NULL;
    }
    ms_vec_each(task, &explanation->tasks)
        is_torn |= task->problem != NULL;
    is_torn |= explanation->notes.count && may_doubt;
    is_torn |= may_doubt && ms_samples_may_hide_gil_waiter(&samples);
    ms_vec_free(&samples);
    return is_torn;
}

static int read_with_pauses(struct sitting *sitting, struct ms_error *err)
{
    struct ms_explanation *explanation = sitting->dump_reader.explanation;
    sitting->freeze.only_watches = false;
    for (int pauses = 0; pauses < PAUSES_MAX; pauses++) {
        ms_read_cache_teach_all(&sitting->dump_reader.copy, &sitting->guide);
        if (ms_freeze_run(&sitting->freeze, copy_while_frozen, sitting, err) < 0)
            return -1;
        explanation->pause += sitting->freeze.pause;
        ms_dump_reader_read(&sitting->dump_reader);
        bool is_late = !sitting->follows_pointers && has_read_late(sitting);
        explanation->is_approximate = is_late || sitting->woken.count;
        sitting->follows_pointers |= is_late;
        if (!is_late && !was_ill_timed(explanation, !pauses))
            break;
    }
    return 0;
}

int ms_frozen_read(struct ms_sampled_process *sampled, const struct ms_sampling *options,
                   struct ms_explanation *explanation, struct ms_error *err)
{
    struct sitting sitting = {.freeze = {.process = &sampled->process, .only_watches = true}};
    ms_dump_reader_init(&sitting.dump_reader, sampled, explanation, options->native);
    int result = ms_freeze_run(&sitting.freeze, read_while_watching, &sitting, err);
    explanation->is_approximate = sitting.woken.count;
    explanation->lacks_run_counts = !ms_kernel_counts_runs();
    if (result == 0 && sitting.woken.count && !options->nonblocking)
        result = read_with_pauses(&sitting, err);
    if (result == 0 && !ms_process_runs_same_program(&sampled->process))
        result =
            ms_fail(err, MS_ERR_GONE, "process %d has ended, or no longer runs the same Python",
                    sampled->process.pid);
    ms_dump_reader_deinit(&sitting.dump_reader);
    ms_freeze_free(&sitting.freeze);
    ms_vec_free(&sitting.guide);
    ms_vec_free(&sitting.woken);
    return result;
}
