#include "memspy/target/other_end.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sched.h>
#include <sys/socket.h>

#include "memspy/base/alloc.h"
#include "memspy/base/shortage.h"
#include "memspy/base/text.h"
#include "memspy/base/thread.h"

struct peer_query {
    pid_t pid;
    uint32_t inode;
    uint32_t peer; /* the answer: an inode, or 0 */
};

/* Asks sock_diag, which knows only the sockets of this thread's network namespace. */
static uint32_t ask_for_peer(uint32_t inode)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {.header = {.nlmsg_len = sizeof(request),
                            .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                            .nlmsg_flags = NLM_F_REQUEST},
                 .body = {.sdiag_family = AF_UNIX,
                          .udiag_ino = inode,
                          .udiag_show = UDIAG_SHOW_PEER,
                          .udiag_cookie = {UINT32_MAX, UINT32_MAX}}};
    struct {
        struct nlmsghdr header;
        struct unix_diag_msg body;
        struct rtattr attribute;
        uint32_t peer;
    } answer = {0};
    ms_autoclose int kernel =
        ms_note_if_short(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
    bool has_peer = kernel >= 0 && send(kernel, &request, sizeof(request), 0) > 0 &&
                    recv(kernel, &answer, sizeof(answer), MSG_DONTWAIT) == sizeof(answer) &&
                    answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
                    answer.attribute.rta_type == UNIX_DIAG_PEER;
    return has_peer ? answer.peer : 0;
}

static void *ask_in_targets_namespace(void *argument)
{
    struct peer_query *query = argument;
    ms_autofree char *path = ms_format("/proc/%d/ns/net", query->pid);
    ms_autoclose int namespace = ms_note_if_short(open(path, O_RDONLY | O_CLOEXEC));
    if (setns(namespace, CLONE_NEWNET) == 0)
        query->peer = ask_for_peer(query->inode);
    return NULL;
}

static bool shares_network_namespace(pid_t pid)
{
    ms_autofree char *path = ms_format("/proc/%d/ns/net", pid);
    struct stat own;
    struct stat other;
    return stat("/proc/self/ns/net", &own) < 0 || stat(path, &other) < 0 ||
           own.st_ino == other.st_ino;
}

/* Only a thread that ends at once enters another namespace. */
static uint32_t peer_of_socket(pid_t pid, uint32_t inode)
{
    struct peer_query query = {.pid = pid, .inode = inode};
    pthread_t thread;
    if (shares_network_namespace(pid))
        return ask_for_peer(inode);
    if (ms_thread_start(&thread, ask_in_targets_namespace, &query) == 0)
        pthread_join(thread, NULL);
    return query.peer;
}

static void add_holder(struct ms_peers *peers, struct ms_open_file file)
{
    ms_peers_add(peers, (struct ms_peer){.pid = file.pid, .fd = file.fd});
}

static void find_for_socket(struct ms_open_files *files, pid_t pid, uint32_t inode,
                            struct ms_named_descriptor *descriptor)
{
    uint32_t peer = peer_of_socket(pid, inode);
    ms_autofree char *link = ms_format("socket:[%u]", peer);
    ms_open_file_list holders = {0};
    if (!peer)
        return;
    descriptor->channel = MS_CHANNEL_UNIX_SOCKET;
    ms_open_files_find(files, link, &holders);
    descriptor->peers.is_complete = files->is_complete && holders.count;
    ms_vec_each(holder, &holders)
        add_holder(&descriptor->peers, *holder);
    ms_vec_free(&holders);
}

/* Any process may yet open a named pipe, so its peers are never complete. */
static void find_for_pipe(struct ms_open_files *files, struct ms_open_file own,
                          const struct statx *pipe, struct ms_named_descriptor *descriptor)
{
    unsigned access = ms_open_file_access(own);
    descriptor->channel = MS_CHANNEL_PIPE;
    descriptor->wants &=
        (access & S_IRUSR ? MS_WANTS_DATA : 0) | (access & S_IWUSR ? MS_WANTS_ROOM : 0);
    unsigned other_end =
        access == S_IWUSR || descriptor->wants == MS_WANTS_ROOM ? S_IRUSR : S_IWUSR;
    ms_open_file_list holders = {0};
    ms_open_files_find(files, descriptor->target, &holders);
    descriptor->peers.is_complete = files->is_complete && *descriptor->target != '/';
    ms_vec_each(holder, &holders) {
        struct statx info;
        if (ms_open_file_access(*holder) & other_end &&
            (*descriptor->target != '/' ||
             (ms_open_file_stat(*holder, &info) && ms_is_same_file(&info, pipe))))
            add_holder(&descriptor->peers, *holder);
    }
    descriptor->peers.is_complete &= descriptor->peers.list.count > 0;
    ms_vec_free(&holders);
}

void ms_other_end_find(struct ms_open_files *files, pid_t pid,
                       struct ms_named_descriptor *descriptor)
{
    struct ms_open_file own = {.pid = pid, .fd = descriptor->number};
    struct statx info;
    if (!descriptor->target || !ms_open_file_stat(own, &info))
        return;
    if (S_ISFIFO(info.stx_mode))
        find_for_pipe(files, own, &info, descriptor);
    else if (S_ISSOCK(info.stx_mode) && ms_starts_with(descriptor->target, "Unix socket"))
        find_for_socket(files, pid, (uint32_t)info.stx_ino, descriptor);
}
