#include "memspy/cli/heap_tree.h"

#include "memspy/analysis/heap_findings.h"
#include "memspy/heap/merge.h"
#include "memspy/target/process_tree.h"

/* The holders that are kept of each process. The whole has all of them. */
#define HOLDERS_MAX 50

static void add_member(struct ms_heap_snapshot *whole, const struct ms_heap_snapshot *one)
{
    struct ms_member_process member = {.pid = one->pid,
                                       .command = ms_heap_snapshot_text(whole, one->command),
                                       .objects = one->objects,
                                       .resident = one->resident.total,
                                       .shared = one->shared.total,
                                       .pause = one->pause,
                                       .is_approximate = one->is_approximate,
                                       .is_partial = one->is_partial};
    struct ms_findings findings;
    ms_findings_build(&findings, one, NULL);
    for (size_t i = 0; i < MS_MIN(findings.holders.count, HOLDERS_MAX); i++) {
        const struct ms_retainer *retainer =
            &one->retainers.items[findings.holders.items[i].retainer];
        ms_vec_push(
            &member.holders,
            (struct ms_member_holder){
                .path = ms_heap_snapshot_keep(whole, ms_chain_text(one, retainer->chain, 0)),
                .type = ms_heap_snapshot_text(whole, one->chains.items[retainer->chain].type),
                .count = retainer->count,
                .bytes = retainer->bytes});
    }
    ms_findings_free(&findings);
    ms_vec_push(&whole->processes, member);
    ms_heap_snapshot_merge(whole, one);
}

/* Whether @problem is about that process alone, so that the others can still be taken. */
static bool can_go_on(const struct ms_error *problem)
{
    return problem->kind != MS_ERR_SYSTEM && problem->kind != MS_ERR_SHORTAGE;
}

int ms_heap_tree_take(const struct ms_process *root, ms_heap_taker *take, const void *context,
                      struct ms_heap_snapshot *ret, struct ms_error *err)
{
    ms_pid_list pids = {0};
    bool is_stopped = false;
    bool has_cause = false;
    ms_vec_push(&pids, root->pid);
    ms_process_list_descendants(root->pid, &pids);
    ret->pid = root->pid;
    ret->command = ms_heap_snapshot_keep(ret, ms_process_command(root));
    size_t next = 0;
    for (; next < pids.count && !is_stopped; next++) {
        struct ms_heap_snapshot one = {0};
        struct ms_error problem;
        if (take(context, pids.items[next], &one, &problem) == 0) {
            add_member(ret, &one);
        } else {
            bool is_other = problem.kind == MS_ERR_NOT_PYTHON;
            if (!has_cause && (!is_other || !next))
                *err = problem;
            has_cause |= !is_other;
            is_stopped = !can_go_on(&problem);
            ret->is_partial |= !is_other && problem.kind != MS_ERR_GONE;
            if (!is_other)
                ms_vec_push(&ret->notes,
                            ms_heap_snapshot_keep(ret, ms_format("Process %d is left out: %s.",
                                                                 pids.items[next], problem.text)));
        }
        ms_heap_snapshot_free(&one);
    }
    if (next < pids.count)
        ms_vec_push(&ret->notes, ms_heap_snapshot_keep(ret, ms_format("So are the %zu after it.",
                                                                      pids.count - next)));
    ms_vec_free(&pids);
    return ret->processes.count ? 0 : -1;
}
