#include "memspy/base/space.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "memspy/base/alloc.h"

/* The bytes before each array. They hold the mapping's size, and keep the array page-aligned. */
#define HEADER_SIZE ((size_t)4096)
/* Arrays of this many bytes ask for huge pages, to fault less. Smaller ones would waste memory. */
#define HUGE_PAGES_FROM ((size_t)16 << 20)

/*
 * Maps an unlinked file. Its blocks are allocated first, since on a full disk a write to a hole
 * raises SIGBUS.
 */
static void *map_file(const char *folder, size_t size)
{
    ms_autofree char *path = ms_format("%s/memspy-XXXXXX", folder);
    ms_autoclose int fd = mkostemp(path, O_CLOEXEC);
    int failure = fd < 0 || unlink(path) < 0 ? errno : posix_fallocate(fd, 0, (off_t)size);
    if (!failure)
        return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    fprintf(stderr, "memspy: cannot spill to %s: %s\n", folder, strerror(failure));
    exit(EXIT_FAILURE);
}

void *ms_space_alloc(const struct ms_space *space, size_t count, size_t item_size)
{
    size_t size;
    if (__builtin_mul_overflow(count, item_size, &size) ||
        __builtin_add_overflow(size, HEADER_SIZE, &size))
        ms_out_of_memory();
    size_t *header = space->spill_folder ? map_file(space->spill_folder, size)
                                         : mmap(NULL, size, PROT_READ | PROT_WRITE,
                                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (header == MAP_FAILED)
        ms_out_of_memory();
    /* A core file of memspy's must not hold the target's secrets. */
    madvise(header, size, MADV_DONTDUMP);
    if (size >= HUGE_PAGES_FROM && !space->spill_folder)
        madvise(header, size, MADV_HUGEPAGE);
    *header = size;
    return (char *)header + HEADER_SIZE;
}

void ms_space_release(void *array)
{
    size_t *header = array ? (size_t *)((char *)array - HEADER_SIZE) : NULL;
    if (header)
        munmap(header, *header);
}
