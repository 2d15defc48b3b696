#include "memspy/target/own_cpus.h"

#include <sched.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/target/cgroup.h"

unsigned ms_own_cpus(void)
{
    cpu_set_t allowed;
    uint64_t count =
        sched_getaffinity(0, sizeof(allowed), &allowed) < 0 ? 1 : (uint64_t)CPU_COUNT(&allowed);
    uint64_t thousandths = 0;
    ms_autofree char *limiting = ms_cgroup_cpu_limit(getpid(), &thousandths);
    return (unsigned)(limiting ? MS_MAX(MS_MIN(count, thousandths / 1000), 1) : count);
}
