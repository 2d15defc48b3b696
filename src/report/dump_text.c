/* Writes a dump as text: its verdicts, and then its processes. Implements part of dump.h. */
#include <string.h>
#include <sys/wait.h>

#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/dump.h"
#include "memspy/report/dump_entries.h"
#include "memspy/report/dump_verdicts.h"
#include "memspy/report/dump_words.h"
#include "memspy/report/folds.h"

/* The most children without Python to show for one process. */
#define CHILDREN_SHOWN 12

static void write_child(const struct ms_dump_page *page, const struct ms_child *child)
{
    int status = child->exit_status;
    fprintf(page->out, "Child %d", child->pid);
    if (child->parent != page->dump->process.pid)
        fprintf(page->out, ", under %d", child->parent);
    if (status < 0)
        fprintf(page->out, " (not Python, %s): ", ms_child_state_name(child));
    else if (WIFSIGNALED(status))
        fprintf(page->out,
                " (killed by SIG%s, not yet waited for): ", sigabbrev_np(WTERMSIG(status)) ?: "RT");
    else
        fprintf(page->out, " (exited with status %d, not yet waited for): ", WEXITSTATUS(status));
    ms_dump_put(page, MS_BOLD, child->command);
    fputc('\n', page->out);
    ms_autofree char *wait = ms_wait_text(page->dump->explanation, child->pid, &child->wait);
    if (wait)
        ms_dump_remark(page, "  Waits ", wait);
}

static void write_children(const struct ms_dump_page *page)
{
    ms_names pythons = {0};
    size_t others = 0;
    if (page->dump->explanation->children.count)
        fputc('\n', page->out);
    ms_vec_each(child, &page->dump->explanation->children) {
        if (child->is_python)
            ms_vec_push(&pythons, ms_format("%d", child->pid));
        else if (others++ < CHILDREN_SHOWN)
            write_child(page, child);
    }
    if (others > CHILDREN_SHOWN)
        fprintf(page->out, "... and %zu more; --json has each.\n", others - CHILDREN_SHOWN);
    size_t count = pythons.count;
    ms_autofree char *list = ms_names_text(&pythons);
    if (count)
        fprintf(page->out, "Not shown: %zu Python process%s under it (%s). Use -s to see %s.\n",
                count, count == 1 ? "" : "es", list, count == 1 ? "that" : "them");
}

static void write_ids(const struct ms_dump_page *page)
{
    const struct ms_dump *dump = page->dump;
    if (page->alike.count > 1) {
        ms_names ids = {0};
        ms_vec_each(each, &page->alike)
            ms_vec_push(&ids, ms_format("%d", (*each)->process.pid));
        ms_autofree char *list = ms_names_text(&ids);
        fprintf(page->out, "%zu processes (%s)", page->alike.count, list);
        return;
    }
    fputs(dump->explanation && dump->explanation->core ? "Core of process" : "Process", page->out);
    if (dump->process.pid)
        fprintf(page->out, " %d", dump->process.pid);
    if (dump->process.inner_pid != dump->process.pid)
        fprintf(page->out, " (%d in its namespace)", dump->process.inner_pid);
}

static bool have_same_command(const struct ms_dump_page *page)
{
    ms_vec_each(each, &page->alike) {
        if (strcmp((*each)->process.command, page->dump->process.command) != 0)
            return false;
    }
    return true;
}

static void write_process(const struct ms_dump_page *page, pid_t parent)
{
    FILE *out = page->out;
    const struct ms_dump *dump = page->dump;
    const struct ms_explanation *explanation = dump->explanation;
    write_ids(page);
    if (parent)
        fprintf(out, ", under %d", parent);
    if (!explanation) {
        fputs(" runs no Python itself.\n", out);
        return;
    }
    fputs(have_same_command(page) ? ": " : ", the first of which is: ", out);
    ms_dump_put(page, MS_BOLD,
                *dump->process.command || dump->process.pid ? dump->process.command : "unknown");
    fprintf(out, "\nPython %s%s\n", dump->process.python_version,
            dump->process.free_threaded ? ", free-threaded" : "");
    ms_vec_each(note, &explanation->notes)
        ms_dump_remark(page, "", *note);
    if (explanation->is_approximate)
        ms_dump_remark(page, "",
                       explanation->lacks_run_counts
                           ? "This kernel does not show whether the process ran while it was read, "
                             "so values and tasks may be of several moments."
                           : "The process ran while it was read, so values and tasks may be of "
                             "several moments.");
    ms_write_dump_entries(page);
    write_children(page);
    if (explanation->pause)
        fprintf(out, "\nThe target was paused for %s.\n",
                ms_duration_text(explanation->pause).text);
}

/* Writes the verdicts of a process and its children. Returns whether there were any. */
/* NOLINTNEXTLINE(misc-no-recursion): a tree's depth is bounded */
static bool write_verdicts(struct ms_dump_page page, bool names_process)
{
    const struct ms_dump *dump = page.dump;
    ms_verdict_lines lines = {0};
    if (dump->explanation)
        ms_verdict_lines_add(dump->explanation, &lines);
    bool has_any = lines.count;
    ms_vec_each(line, &lines) {
        if (line->is_inferred)
            ms_dump_put(&page, MS_RED, "probable ");
        ms_dump_put(&page, MS_RED, line->kind);
        if (names_process && !line->processes.count)
            fprintf(page.out, " in process %d", dump->process.pid);
        fputs(": ", page.out);
        ms_dump_put(&page, NULL, line->text);
        fputc('\n', page.out);
    }
    ms_verdict_lines_free(&lines);
    ms_vec_each(child, &dump->children) {
        page.dump = child;
        has_any |= write_verdicts(page, true);
    }
    return has_any;
}

/* Returns a key that workers with the same entries share, or 0 for a process with more to show. */
static uint64_t process_key(const struct ms_dump *dump)
{
    const struct ms_explanation *explanation = dump->explanation;
    if (!explanation || dump->children.count || explanation->children.count ||
        explanation->notes.count || explanation->has_locals || explanation->tasks.count ||
        explanation->is_approximate || explanation->pause)
        return 0;
    uint64_t key = ms_hash_pair((uintptr_t)dump->process.python_version, dump->hidden_threads);
    ms_vec_each(thread, &dump->threads) {
        if (thread->problem)
            return 0;
        key = ms_hash_pair(key, ms_thread_entry_key(dump, thread));
    }
    /* The count is kept whole, since the entries of one process index the threads of the others. */
    return key << 24 | dump->threads.count;
}

/* NOLINTNEXTLINE(misc-no-recursion): a tree's depth is bounded */
static void write_tree(const struct ms_dump_page *page, pid_t parent)
{
    const struct ms_dump *dump = page->dump;
    struct ms_folds folds = {0};
    write_process(page, parent);
    for (uint32_t i = 0; i < dump->children.count; i++)
        ms_folds_add(&folds, process_key(&dump->children.items[i]), i);
    ms_vec_each(fold, &folds.all) {
        struct ms_dump_page inner = {.out = page->out,
                                     .dump = &dump->children.items[fold->items[0]],
                                     .sources = page->sources,
                                     .colour = page->colour,
                                     .is_child = true};
        ms_vec_each(member, fold)
            ms_vec_push(&inner.alike, &dump->children.items[*member]);
        fputc('\n', page->out);
        write_tree(&inner, dump->process.pid);
        ms_vec_free(&inner.alike);
    }
    ms_folds_free(&folds);
}

void ms_write_dump_text(FILE *out, const struct ms_dump *dump, struct ms_source_finder sources,
                        bool colour)
{
    struct ms_dump_page page = {.out = out, .dump = dump, .sources = sources, .colour = colour};
    if (write_verdicts(page, false))
        fputc('\n', out);
    ms_vec_push(&page.alike, dump);
    write_tree(&page, 0);
    ms_vec_free(&page.alike);
}
