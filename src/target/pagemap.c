#include "memspy/target/pagemap.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/base/shortage.h"
#include "memspy/target/arch.h"

#define ENTRY_EXCLUSIVE (UINT64_C(1) << 56)
#define ENTRY_OF_FILE (UINT64_C(1) << 61)
#define ENTRY_SWAPPED (UINT64_C(1) << 62)
#define ENTRY_PRESENT (UINT64_C(1) << 63)
/* Entries for each read: few system calls, and a buffer that still fits on the stack. */
#define ENTRIES_AT_ONCE 4096
/* The pages that a probe reads together: the fewest that one fault brings in, if several. */
#define NEIGHBOURS 4
/* A library's data segment of up to this many bytes is cheap enough to list in full. */
#define SMALL_SEGMENT_SIZE ((uint64_t)256 << 10)

/* PAGEMAP_SCAN, which Linux has from 6.7, and older headers lack. */
struct scan_request {
    uint64_t size, flags, start, end, walk_end, regions, region_count, pages_max;
    uint64_t inverted, all_of, any_of, returned;
};
#define SCAN_REQUEST _IOWR('f', 16, struct scan_request)
#define SCAN_PRESENT_OR_SWAPPED 0x18

/* Returns the next page that may be in use, to skip terabytes that are only reserved. */
static uint64_t skip_absent(int pagemap, uint64_t start, uint64_t end)
{
    uint64_t region[3];
    struct scan_request request = {.size = sizeof(request),
                                   .start = start,
                                   .end = end,
                                   .regions = (uintptr_t)region,
                                   .region_count = 1,
                                   .pages_max = 1,
                                   .any_of = SCAN_PRESENT_OR_SWAPPED,
                                   .returned = SCAN_PRESENT_OR_SWAPPED};
    int found = start < end ? ioctl(pagemap, SCAN_REQUEST, &request) : 0;
    return found < 0 ? start : found ? region[0] : end;
}

static enum ms_page_state state_of(uint64_t entry, enum ms_page_state unwritten)
{
    if (entry & ENTRY_OF_FILE || !(entry & (ENTRY_PRESENT | ENTRY_SWAPPED)))
        return unwritten;
    if (entry & ENTRY_SWAPPED)
        return MS_PAGE_SWAPPED;
    return entry & ENTRY_EXCLUSIVE ? MS_PAGE_OWN : MS_PAGE_SHARED;
}

static void add_mapping(int pagemap, const struct ms_mapping *mapping, enum ms_page_state unwritten,
                        ms_page_runs *runs)
{
    uint64_t entries[ENTRIES_AT_ONCE];
    uint64_t size = ms_kernel_page_size();
    for (uint64_t page = mapping->start; page < mapping->end;) {
        uint64_t count = MS_MIN((mapping->end - page) / size, ENTRIES_AT_ONCE);
        ssize_t got = ms_note_if_short(pread(pagemap, entries, count * sizeof(*entries),
                                             (off_t)(page / size * sizeof(*entries))));
        if (got < (ssize_t)sizeof(*entries))
            return;
        bool is_empty = true;
        for (size_t i = 0; i < (size_t)got / sizeof(*entries); i++, page += size) {
            enum ms_page_state state = state_of(entries[i], unwritten);
            is_empty &= state == MS_PAGE_ABSENT;
            ms_page_runs_add(
                runs, (struct ms_page_run){.start = page, .end = page + size, .state = state});
        }
        if (is_empty)
            page = skip_absent(pagemap, page, mapping->end);
    }
}

/*
 * Whether to list the unwritten pages of @mapping too. It must be a library's data, which follows a
 * read-only segment of the same file.
 */
static bool is_listed_in_full(const struct ms_maps *maps, const struct ms_mapping *mapping,
                              struct ms_range wanted_whole)
{
    if (!mapping->inode || mapping == maps->mappings.items || mapping[-1].inode != mapping->inode ||
        mapping[-1].writable)
        return false;
    return mapping->end - mapping->start <= SMALL_SEGMENT_SIZE ||
           (mapping->start < wanted_whole.end && wanted_whole.start < mapping->end);
}

bool ms_pagemap_probe(int pagemap, uint64_t address, struct ms_page_probe *ret)
{
    uint64_t entries[MS_PROBE_PRECEDING_MAX + NEIGHBOURS];
    uint64_t page = address / ms_kernel_page_size();
    uint64_t first = page - MS_MIN(page, MS_PROBE_PRECEDING_MAX);
    if (pread(pagemap, entries, sizeof(entries), (off_t)(first * sizeof(*entries))) !=
        sizeof(entries))
        return false;
    size_t own = page - first;
    uint64_t entry = entries[own];
    *ret = (struct ms_page_probe){
        .state = state_of(entry, entry & ENTRY_PRESENT ? MS_PAGE_OF_FILE : MS_PAGE_ABSENT),
        .has_neighbours = true};
    for (size_t i = 0; i < NEIGHBOURS; i++)
        ret->has_neighbours &= (entries[own - page % NEIGHBOURS + i] & ENTRY_PRESENT) != 0;
    while (own-- > 0 && state_of(entries[own], MS_PAGE_ABSENT) == MS_PAGE_OWN)
        ret->preceding++;
    return true;
}

int ms_pagemap_read(const struct ms_process *process, const struct ms_maps *maps,
                    struct ms_range wanted_whole, ms_page_runs *ret, struct ms_error *err)
{
    if (process->core) {
        process->core_ops->read_pages(process->core, wanted_whole, ret);
        return 0;
    }
    ms_autoclose int pagemap = ms_process_open_file(process, "pagemap", O_RDONLY);
    if (pagemap < 0 && errno == ESRCH)
        return ms_fail(err, MS_ERR_GONE, "process %d has ended", process->pid);
    if (pagemap < 0)
        return ms_fail(err, MS_ERR_DENIED,
                       "cannot open /proc/%d/pagemap, which tells what to copy: %s%s", process->pid,
                       strerror(errno),
                       errno == EACCES ? "; run memspy as root or as the process's user" : "");
    ret->count = 0;
    ms_vec_each(mapping, &maps->mappings) {
        if (mapping->readable && mapping->writable && !mapping->is_shared)
            add_mapping(pagemap, mapping,
                        is_listed_in_full(maps, mapping, wanted_whole) ? MS_PAGE_OF_FILE
                                                                       : MS_PAGE_ABSENT,
                        ret);
    }
    return 0;
}
