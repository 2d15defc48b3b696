#include "memspy/base/shortage.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "memspy/base/fd_limit.h"

static atomic_int last_error;
static _Atomic uint64_t noted_count;
static uint64_t told_count;

void ms_shortage_note(int error)
{
    if (error != EMFILE && error != ENFILE && error != ENOMEM && error != ENOBUFS)
        return;
    last_error = error;
    noted_count++;
}

bool ms_shortage_of_fds(void)
{
    if (ms_fd_has_room())
        return false;
    ms_shortage_note(EMFILE);
    return true;
}

uint64_t ms_shortage_count(void)
{
    return noted_count;
}

int ms_shortage_explain(int error, struct ms_error *err)
{
    if (error == EMFILE)
        return ms_fail(err, MS_ERR_SHORTAGE,
                       "out of file descriptors: memspy's limit is %" PRIu64
                       "; raise it with `ulimit -n`, LimitNOFILE under systemd, or --ulimit nofile "
                       "in Docker",
                       ms_fd_limit());
    if (error == ENFILE)
        return ms_fail(err, MS_ERR_SHORTAGE,
                       "out of file descriptors: this machine is at its limit; raise it with "
                       "`sysctl fs.file-max`");
    return ms_fail(err, MS_ERR_SHORTAGE,
                   "out of memory: the kernel refused memspy some; free memory, or raise `ulimit "
                   "-v` or the limit of memspy's cgroup");
}

int ms_shortage_since(uint64_t count, struct ms_error *err)
{
    return noted_count == count ? 0 : ms_shortage_explain(last_error, err);
}

int ms_shortage_check(struct ms_error *err)
{
    return ms_shortage_since(told_count, err);
}

int ms_shortage_take(struct ms_error *err)
{
    uint64_t before = told_count;
    told_count = noted_count;
    return told_count == before ? 0 : ms_shortage_explain(last_error, err);
}
