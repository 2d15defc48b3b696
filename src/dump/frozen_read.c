/*
 * The first read stops nothing, and is kept if no thread ran meanwhile. Otherwise it has shown
 * which pages are needed, and the process is paused to copy those, and whatever the threads and
 * tasks that have moved point to. If that copy still lacks a page, the next pause follows the
 * pointers of every thread and task.
 */
#include "memspy/dump/frozen_read.h"

#include "memspy/base/clock.h"
#include "memspy/dump/dump_reader.h"
#include "memspy/target/freeze.h"
#include "memspy/target/kernel.h"

/* The most pauses of the process in search of a consistent read. The last one's result is kept. */
#define PAUSES_MAX 6
/*
 * Within a pause, the copy is repeated while sleepers keep waking. After COPIES_TO_DEEPEN copies,
 * the sleepers that would not notice are stopped too. After COPIES_MAX the result is approximate.
 */
#define COPIES_TO_DEEPEN 2
#define COPIES_MAX 8

struct frozen_read {
    struct ms_dump_reader dump_reader;
    struct ms_freeze freeze;
    ms_prefetch_list prefetch;
    ms_pid_list woken;
    bool follows_pointers;
    size_t copied_pages;
};

/* Gives the sampled thread the state that the freeze saw. Returns it, or NULL if it has ended. */
static struct ms_sampled_thread *import_thread(struct ms_sampled_process *sampled,
                                               const struct ms_frozen_thread *frozen)
{
    struct ms_sampled_thread *thread =
        ms_sampled_process_thread(sampled, frozen->task.tid, ms_now());
    if (frozen->has_ended || frozen->stop.ended || !ms_thread_identify(thread))
        return NULL;
    thread->view = frozen->view;
    thread->run_count = frozen->run_count;
    /* A thread that wakes only to ask for the GIL again counts as asleep. */
    thread->asleep = frozen->view.state == MS_TASK_BLOCKED ||
                     ms_syscall_is(&frozen->view.call, MS_SYSCALL_ON_FUTEX);
    return thread;
}

static void forget_views(struct ms_sampled_process *sampled)
{
    ms_map_each(entry, &sampled->threads)
        ((struct ms_sampled_thread *)entry->pointer)->view.state = MS_TASK_GONE;
}

static void read_while_watching(void *context)
{
    struct frozen_read *frozen_read = context;
    forget_views(frozen_read->dump_reader.sampled);
    ms_vec_each(frozen, &frozen_read->freeze.threads)
        import_thread(frozen_read->dump_reader.sampled, frozen);
    ms_dump_reader_read(&frozen_read->dump_reader);
    ms_freeze_check(&frozen_read->freeze, &frozen_read->woken);
}

static void copy_while_frozen(void *context)
{
    struct frozen_read *frozen_read = context;
    struct ms_dump_reader *dump_reader = &frozen_read->dump_reader;
    for (int copies = 0; copies < COPIES_MAX && (!copies || frozen_read->woken.count); copies++) {
        if (copies == COPIES_TO_DEEPEN)
            ms_freeze_stop_sleepers(&frozen_read->freeze);
        ms_read_cache_take(&dump_reader->copy, &dump_reader->sampled->process.reader,
                           &frozen_read->prefetch, (struct ms_range){0});
        forget_views(dump_reader->sampled);
        ms_vec_each(frozen, &frozen_read->freeze.threads) {
            bool has_moved =
                frozen->is_held ||
                frozen->run_count !=
                    ms_sampled_process_thread(dump_reader->sampled, frozen->task.tid, ms_now())
                        ->run_count;
            struct ms_sampled_thread *thread = import_thread(dump_reader->sampled, frozen);
            if (thread && (has_moved || frozen_read->follows_pointers))
                ms_dump_reader_touch_thread(dump_reader, thread);
        }
        ms_dump_reader_touch_tasks(dump_reader, frozen_read->follows_pointers);
        ms_freeze_check(&frozen_read->freeze, &frozen_read->woken);
    }
    frozen_read->copied_pages = dump_reader->copy.pages.count;
}

/* Whether decoding needed a page that had not been copied during the pause. */
static bool has_read_late(const struct frozen_read *frozen_read)
{
    const struct ms_read_cache *copy = &frozen_read->dump_reader.copy;
    for (size_t i = frozen_read->copied_pages; i < copy->pages.count; i++) {
        if (copy->pages.items[i].copied.end)
            return true;
    }
    return false;
}

/*
 * Whether another pause might give a better result. A thread can be stopped halfway through linking
 * a frame. Weak signs count only if @may_doubt.
 */
static bool was_ill_timed(const struct ms_explanation *explanation, bool may_doubt)
{
    bool is_torn = explanation->notes.count && may_doubt;
    ms_vec_each(thread, &explanation->threads)
        is_torn |= thread->sample.problem != NULL;
    ms_vec_each(task, &explanation->tasks)
        is_torn |= task->problem != NULL;
    return is_torn;
}

/*
 * Lists the pages for the next pause to copy, and keeps memspy's own page faults and the growth of
 * its buffer out of that pause.
 */
static void prepare_copy(struct frozen_read *frozen_read)
{
    struct ms_dump_reader *dump_reader = &frozen_read->dump_reader;
    struct ms_read_cache *copy = &dump_reader->copy;
    ms_read_cache_update_prefetch_all(copy, &frozen_read->prefetch);
    copy->window = 0;
    if (!copy->forgotten.count)
        return;
    ms_read_cache_reserve(copy, frozen_read->prefetch.count + frozen_read->prefetch.count / 2);
    ms_read_cache_take(copy, &dump_reader->sampled->process.reader, &frozen_read->prefetch,
                       (struct ms_range){0});
}

static int read_with_pauses(struct frozen_read *frozen_read, struct ms_error *err)
{
    struct ms_explanation *explanation = frozen_read->dump_reader.explanation;
    frozen_read->freeze.only_watches = false;
    for (int pauses = 0; pauses < PAUSES_MAX; pauses++) {
        prepare_copy(frozen_read);
        if (ms_freeze_run(&frozen_read->freeze, copy_while_frozen, frozen_read, err) < 0)
            return -1;
        explanation->pause += frozen_read->freeze.pause;
        ms_dump_reader_read(&frozen_read->dump_reader);
        bool is_late = !frozen_read->follows_pointers && has_read_late(frozen_read);
        explanation->is_approximate = is_late || frozen_read->woken.count;
        frozen_read->follows_pointers |= is_late;
        if (!is_late && !was_ill_timed(explanation, !pauses))
            break;
    }
    return 0;
}

int ms_frozen_read(struct ms_sampled_process *sampled, const struct ms_sampling *options,
                   struct ms_explanation *explanation, struct ms_error *err)
{
    struct frozen_read frozen_read = {
        .freeze = {.process = &sampled->process, .only_watches = true}};
    ms_dump_reader_init(&frozen_read.dump_reader, sampled, explanation, options->native);
    frozen_read.dump_reader.never_pauses = options->nonblocking;
    int result = ms_freeze_run(&frozen_read.freeze, read_while_watching, &frozen_read, err);
    explanation->is_approximate = frozen_read.woken.count;
    explanation->lacks_run_counts = !ms_kernel_counts_runs();
    if (result == 0 && frozen_read.woken.count && !options->nonblocking)
        result = read_with_pauses(&frozen_read, err);
    if (result == 0 && !ms_process_runs_same_program(&sampled->process))
        result =
            ms_fail(err, MS_ERR_GONE, "process %d has ended, or no longer runs the same Python",
                    sampled->process.pid);
    ms_dump_reader_deinit(&frozen_read.dump_reader);
    ms_freeze_free(&frozen_read.freeze);
    ms_vec_free(&frozen_read.prefetch);
    ms_vec_free(&frozen_read.woken);
    return result;
}
