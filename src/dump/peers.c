#include "memspy/dump/peers.h"

#include "memspy/dump/pools.h"
#include "memspy/dump/process_locks.h"
#include "memspy/target/file_locks.h"
#include "memspy/target/other_end.h"

/* A call that waits for several descriptors ends when any one of them is ready. */
static void join_other_ends(struct ms_wait *wait)
{
    const struct ms_call_description *call = &wait->call;
    wait->peers.is_complete = call->descriptors.count == call->descriptor_count;
    ms_vec_each(descriptor, &call->descriptors) {
        wait->peers.is_complete &= descriptor->peers.is_complete && descriptor->wants;
        ms_vec_each(peer, &descriptor->peers.list)
            ms_peers_add(&wait->peers, *peer);
        if (descriptor->channel && descriptor->wants && wait->need != MS_NEEDS_ROOM)
            wait->need = descriptor->wants & MS_WANTS_ROOM ? MS_NEEDS_ROOM : MS_NEEDS_DATA;
    }
}

static void find_children(struct ms_related_process *process, struct ms_wait *wait)
{
    pid_t chosen = wait->call.child == MS_ANY_CHILD
                       ? 0
                       : ms_related_find_descendant(process, (uint64_t)wait->call.child);
    wait->peers.is_complete = true;
    ms_vec_each(pid, ms_related_descendants(process)) {
        struct ms_status status;
        if (*pid == chosen || (wait->call.child == MS_ANY_CHILD &&
                               ms_status_read(*pid, &status) == 0 && status.parent == process->pid))
            ms_peers_add(&wait->peers, (struct ms_peer){.pid = *pid, .fd = -1});
    }
    wait->need = wait->peers.list.count ? MS_NEEDS_EXIT : MS_NEEDS_UNKNOWN;
}

static void follow_call(struct ms_related *related, struct ms_related_process *process,
                        struct ms_wait *wait)
{
    if (wait->call.lock.kind) {
        wait->need = MS_NEEDS_FILE_LOCK;
        ms_file_lock_find_holders(&related->files, process->pid, &wait->call, &wait->peers);
        return;
    }
    ms_vec_each(descriptor, &wait->call.descriptors)
        ms_other_end_find(&related->files, process->pid, descriptor);
    if (wait->need)
        return;
    if (wait->call.child)
        find_children(process, wait);
    else
        join_other_ends(wait);
}

void ms_peers_find(struct ms_related *related, struct ms_related_process *process)
{
    if (process->has_peers || process->sampled->process.core)
        return;
    process->has_peers = true;
    if (process->sampled->has_python) {
        ms_pools_find_peers(related, process);
        ms_process_locks_find_holders(related, process);
    }
    ms_vec_each(thread, &process->explanation->threads) {
        if (thread->wait.kind == MS_WAIT_CALL)
            follow_call(related, process, &thread->wait);
    }
}
