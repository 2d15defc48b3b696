#include "memspy/report/dump_entries.h"

#include <string.h>

#include "memspy/base/text.h"
#include "memspy/report/dump_words.h"
#include "memspy/report/folds.h"

/* Thread ids are shown in folds of up to this many threads. */
#define IDS_SHOWN 8
/* The most distinct waits to show for one fold. */
#define WAITS_SHOWN 3

static const char *activity(const struct ms_dump *dump, const struct ms_dumped_thread *dumped)
{
    if (dumped->state & MS_STATE_ACTIVE)
        return "running";
    if (dump->explanation->lacks_registers)
        return "in an unknown state";
    if (ms_is_stopped_state(dumped->thread.kernel_state))
        return "stopped";
    return dumped->thread.kernel_state == 'D' ? "in uninterruptible sleep" : "idle";
}

static char *thread_name(const struct ms_thread *thread, bool with_id)
{
    ms_autofree char *id = with_id && thread->tid ? ms_format("%d ", thread->tid) : ms_strdup("");
    return thread->name ? ms_format("%s\"%s\"", id, thread->name)
                        : ms_format("%s[%s]", id,
                                    *thread->kernel_name ? thread->kernel_name : "name unknown");
}

/* Writes a fold's heading, and frees @names. */
static void write_title(const struct ms_dump_page *page, const char *one, const char *many,
                        ms_names *names)
{
    size_t count = names->count;
    ms_autofree char *list = ms_names_text(names);
    ms_autofree char *title =
        count == 1 ? ms_format("%s %s", one, list) : ms_format("%zu %s: %s", count, many, list);
    fputc('\n', page->out);
    ms_dump_put(page, MS_BOLD, title);
}

/* Writes a fold's distinct waits: threads with the same stack may wait for different things. */
static void write_waits(const struct ms_dump_page *page, const ms_ids *fold)
{
    struct ms_map seen = {0};
    size_t unshown = 0;
    for (size_t i = 0; i < fold->count * page->alike.count; i++) {
        const struct ms_dump *dump = page->alike.items[i / fold->count];
        const struct ms_dumped_thread *dumped = &dump->threads.items[fold->items[i % fold->count]];
        ms_autofree char *wait =
            ms_wait_text(dump->explanation, dump->process.pid, &dumped->explained->wait);
        uint64_t key = wait ? ms_hash_bytes(wait, strlen(wait)) : 0;
        if (!wait || ms_map_find(&seen, key))
            continue;
        if (seen.count == WAITS_SHOWN) {
            unshown++;
            continue;
        }
        ms_map_put(&seen, key);
        ms_dump_remark(page, "  Waits ", wait);
    }
    if (unshown)
        fprintf(page->out, "  %zu more wait%s in the same way; --json has each\n", unshown,
                unshown == 1 ? "s" : "");
    ms_map_free(&seen);
}

static void write_threads(const struct ms_dump_page *page, const ms_ids *fold)
{
    static const struct {
        unsigned state;
        const char *text;
    } notes[] = {
        {MS_STATE_HAS_GIL, ", holds the GIL"},
        {MS_STATE_WANTS_GIL, ", waits for the GIL"},
        {MS_STATE_IN_GC, ", collecting garbage"},
        {MS_STATE_MAYBE_IN_GC, ", may be the one collecting garbage"},
        {MS_STATE_APPROXIMATE, ", approximate: no stop was safe"},
    };
    const struct ms_dump *dump = page->dump;
    const struct ms_dumped_thread *first = &dump->threads.items[fold->items[0]];
    const struct ms_core_signal *signal = &dump->explanation->signal;
    ms_names names = {0};
    size_t count = fold->count * page->alike.count;
    ms_vec_each(each, &page->alike) {
        ms_vec_each(member, fold)
            ms_vec_push(&names,
                        thread_name(&(*each)->threads.items[*member].thread, count <= IDS_SHOWN));
    }
    write_title(page, "Thread", "threads", &names);
    fprintf(page->out, " (%s", activity(dump, first));
    for (size_t i = 0; i < MS_COUNT(notes); i++)
        fputs(first->state & notes[i].state ? notes[i].text : "", page->out);
    if (signal->number && signal->tid == first->thread.tid)
        fprintf(page->out, ", took %s", signal->name);
    if (count == 1 && first->thread.inner_tid != first->thread.tid)
        fprintf(page->out, "; %d in its namespace", first->thread.inner_tid);
    fputs("), most recent call last:\n", page->out);

    if (first->problem)
        ms_dump_remark(page, "  The stack could not be read: ", first->problem);
    else
        ms_write_traceback(page, first->stack, &first->explained->locals);
    write_waits(page, fold);
}

uint64_t ms_thread_entry_key(const struct ms_dump *dump, const struct ms_dumped_thread *dumped)
{
    const struct ms_wait *wait = &dumped->explained->wait;
    uint64_t key = ms_hash_pair(ms_hash_pair((uint64_t)dumped->stack << 32 | dumped->state,
                                             (uintptr_t)activity(dump, dumped)),
                                wait->kind);
    return wait->kind == MS_WAIT_CALL
               ? ms_hash_pair(key, ms_hash_bytes(wait->call.name, strlen(wait->call.name)))
               : key;
}

/* Groups similar threads. One that the dump mentions elsewhere keeps an entry of its own. */
static void fold_threads(const struct ms_dump *dump, struct ms_folds *ret)
{
    const struct ms_explanation *explanation = dump->explanation;
    struct ms_map named = {0};
    ms_map_put(&named, (uint64_t)explanation->signal.tid);
    ms_vec_each(thread, &dump->threads)
        ms_map_put(&named, (uint64_t)thread->explained->wait.owner);
    for (uint32_t i = 0; i < dump->threads.count; i++) {
        const struct ms_dumped_thread *dumped = &dump->threads.items[i];
        const struct ms_wait *wait = &dumped->explained->wait;
        bool stays_apart =
            explanation->has_locals || dumped->problem ||
            (dumped->thread.tid && ms_map_find(&named, (uint64_t)dumped->thread.tid));
        uint64_t key = ms_hash_pair(ms_thread_entry_key(dump, dumped), (uint64_t)wait->owner);
        ms_folds_add(ret, stays_apart ? 0 : key, i);
    }
    ms_map_free(&named);
}

static void write_awaiters(const struct ms_dump_page *page, const ms_ids *fold)
{
    const ms_explained_tasks *tasks = &page->dump->explanation->tasks;
    struct ms_map seen = {0};
    ms_names names = {0};
    ms_vec_each(member, fold) {
        ms_vec_each(awaiter, &tasks->items[*member].awaited_by) {
            if (!ms_map_put(&seen, *awaiter)->number++)
                ms_vec_push(&names, ms_format("\"%s\"", tasks->items[*awaiter].name));
        }
    }
    ms_autofree char *list = ms_names_text(&names);
    if (seen.count)
        ms_dump_remark(page, "  Awaited by ", list);
    ms_map_free(&seen);
}

static void write_tasks(const struct ms_dump_page *page, const ms_ids *fold)
{
    const ms_explained_tasks *tasks = &page->dump->explanation->tasks;
    const struct ms_explained_task *first = &tasks->items[fold->items[0]];
    bool is_greenlet = first->kind == MS_ASYNC_GREENLET;
    ms_names names = {0};
    ms_vec_each(member, fold)
        ms_vec_push(&names, ms_format("\"%s\"", tasks->items[*member].name));
    write_title(page, is_greenlet ? "Greenlet" : "Task", is_greenlet ? "greenlets" : "tasks",
                &names);
    fprintf(page->out, " (%s", is_greenlet ? "parked" : ms_task_state_name(first->state));
    if (first->tid)
        fprintf(page->out, " on thread %d", first->tid);
    fputs(first->state == MS_ASYNC_ABANDONED ? ": the loop is closed" : "", page->out);
    fputs("), most recent call last:\n", page->out);
    if (first->places.count)
        ms_write_traceback(page, page->dump->task_stacks.items[fold->items[0]], &first->locals);
    if (first->problem)
        ms_dump_remark(page, "  The rest could not be read: ", first->problem);
    write_awaiters(page, fold);
}

static void fold_tasks(const struct ms_dump *dump, struct ms_folds *ret)
{
    for (uint32_t i = 0; i < dump->explanation->tasks.count; i++) {
        const struct ms_explained_task *task = &dump->explanation->tasks.items[i];
        uint64_t key = ms_hash_pair(dump->task_stacks.items[i],
                                    (uint64_t)task->kind << 8 | task->state << 1 | !task->problem);
        ms_folds_add(ret, dump->explanation->has_locals || task->tid ? 0 : key, i);
    }
}

void ms_write_dump_entries(const struct ms_dump_page *page)
{
    const struct ms_dump *dump = page->dump;
    struct ms_folds folds = {0};
    fold_threads(dump, &folds);
    ms_vec_each(fold, &folds.all)
        write_threads(page, fold);
    ms_folds_free(&folds);
    if (dump->hidden_threads)
        fprintf(page->out,
                "\nNot shown: %zu thread%s that Python does not know. Use --native to see them.\n",
                dump->hidden_threads, ms_plural(dump->hidden_threads));

    fold_tasks(dump, &folds);
    ms_vec_each(fold, &folds.all)
        write_tasks(page, fold);
    ms_folds_free(&folds);
    if (dump->explanation->has_tasks && !dump->explanation->tasks.count)
        fputs("\nNo asyncio task or parked greenlet was found.\n", page->out);
}
