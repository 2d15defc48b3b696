#include "memspy/sample/sharing.h"

#include <fcntl.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/target/arch.h"
#include "memspy/target/kernel_file.h"
#include "memspy/target/process_stat.h"

/* In bytes. Every process has some pages that a starting child shares for a moment. */
#define LARGE_SHARING (UINT64_C(1) << 20)

bool ms_sharing_read(pid_t pid, pid_t view, struct ms_sharing_reading *ret)
{
    ms_autofree char *folder = ms_format("/proc/%d/task/%d", pid, view);
    ms_autofree char *text = ms_kernel_file_read(folder, "smaps_rollup");
    ms_autofree char *path = ms_format("/proc/%d/stat", pid);
    struct ms_stat stat = ms_stat_read(AT_FDCWD, path);
    *ret = (struct ms_sharing_reading){
        .resident = ms_kernel_text_number(text, "Rss:", 0) << 10,
        .proportional = ms_kernel_text_number(text, "Pss:", 0) << 10,
        .shared_dirty = ms_kernel_text_number(text, "Shared_Dirty:", 0) << 10,
        .private_dirty = ms_kernel_text_number(text, "Private_Dirty:", 0) << 10,
        .faults = ms_stat_faults(&stat)};
    return ret->resident && ret->proportional;
}

static uint64_t rise(uint64_t before, uint64_t after)
{
    return after - MS_MIN(before, after);
}

/*
 * A page also turns private when the last other process copies it or ends. Only a process that
 * copied it took a fault, and one that did not raise its resident size.
 */
void ms_sharing_add(struct ms_sharing *sharing, struct ms_sharing_reading reading)
{
    struct ms_sharing_reading last = sharing->last;
    sharing->last = reading;
    if (!last.resident)
        return;
    uint64_t unshared = MS_MIN(rise(reading.shared_dirty, last.shared_dirty),
                               rise(last.private_dirty, reading.private_dirty));
    uint64_t faulted = rise(rise(last.resident, reading.resident),
                            rise(last.faults, reading.faults) * ms_kernel_page_size());
    /* A new fork shares the copies again, and once the others have gone no page exists twice. */
    uint64_t reshared = MS_MIN(rise(last.shared_dirty, reading.shared_dirty),
                               rise(reading.private_dirty, last.private_dirty));
    bool is_left_alone = !ms_sharing_is_large(sharing) && unshared > 2 * faulted + LARGE_SHARING;
    sharing->newly_copied = MS_MIN(unshared, faulted);
    sharing->copied = is_left_alone ? 0 : rise(reshared, sharing->copied + sharing->newly_copied);
    sharing->share_rise = (int64_t)(reading.proportional - last.proportional) -
                          (int64_t)(reading.resident - last.resident);
}

/*
 * The last process to write to a shared page takes a fault like the others, but keeps the page and
 * copies nothing. The sum of the proportional sizes tells how much was really copied.
 */
void ms_sharing_reconcile(const ms_sharings *tree)
{
    double claimed = 0;
    double real = 0;
    ms_vec_each(each, tree) {
        claimed += (double)(*each)->newly_copied;
        real += (double)(*each)->share_rise;
    }
    /* Less than half cannot come from last writers, but from a process that came or went. */
    double kept = MS_MAX(real / claimed, 0.5);
    if (tree->count < 2 || !claimed || kept >= 1)
        return;
    ms_vec_each(each, tree)
        (*each)->copied = rise(ms_scale((*each)->newly_copied, 1 - kept), (*each)->copied);
}

bool ms_sharing_is_large(const struct ms_sharing *sharing)
{
    return sharing->last.shared_dirty >= LARGE_SHARING;
}
