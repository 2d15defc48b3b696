#include "memspy/memory/calls.h"

#include <sys/mman.h>

#include "memspy/alloc/musl_heap.h"

/* In bytes: half of the address space. No larger request can succeed. */
#define SIZE_MAX_POSSIBLE ((uint64_t)1 << 46)
#define NOT_COUNTED (-1)

static int in_heap(struct ms_alloc_request *request, uint64_t size)
{
    request->size = ms_chunk_size_for(size);
    return size > SIZE_MAX_POSSIBLE ? NOT_COUNTED
                                    : MS_BUCKET_FIRST_BIN + (int)ms_chunk_bin(request->size);
}

static int in_pages(struct ms_alloc_request *request, uint64_t size)
{
    request->size = (size + ms_kernel_page_size() - 1) & -ms_kernel_page_size();
    return !size || size > SIZE_MAX_POSSIBLE ? NOT_COUNTED : MS_BUCKET_MAPPED;
}

/*
 * Whether an mmap call only extends an allocator. Such calls are not counted: an allocator grows
 * for whoever happens to ask next, and that is rarely the code that leaks.
 */
static bool is_for_an_allocator(const struct ms_tracked_process *tracked,
                                const struct ms_regs *regs, uint64_t caller)
{
    const struct ms_runtime *runtime = &tracked->sampled->python.runtime;
    uint64_t size = ms_regs_argument(regs, 1);
    uint64_t flags = ms_regs_argument(regs, 3);
    if (!(flags & MAP_ANONYMOUS) || flags & MAP_SHARED)
        return false;
    /* glibc reserves a thread's heap with no access, and from 2.35 not always with MAP_NORESERVE.
     */
    if (ms_regs_argument(regs, 2) == PROT_NONE &&
        ms_range_holds(tracked->allocators.libc.image, caller))
        return true;
    /* musl asks for whole pages for a group, and for just the bytes that a large block needs. */
    if (tracked->allocators.libc.is_musl && ms_range_holds(tracked->allocators.libc.image, caller))
        return size < MS_MUSL_MAPPED_SIZE_MIN || size % MS_PAGE_SIZE == 0;
    return flags & MAP_NORESERVE || ms_range_holds(tracked->allocators.libc.other_malloc, caller) ||
           (ms_range_holds(runtime->code, caller) &&
            (runtime->version.free_threaded || size == tracked->allocators.pools.arena_size));
}

/* A block that musl maps on its own is counted as that mapping. */
static int in_slot(struct ms_alloc_request *request, uint64_t size)
{
    request->size = ms_musl_slot_size_for(size);
    return size >= MS_MUSL_MAPPED_SIZE_MIN ? NOT_COUNTED
                                           : MS_BUCKET_FIRST_BIN + (int)ms_chunk_bin(request->size);
}

/* musl's realloc and aligned_alloc do not call the malloc that has the breakpoint. */
static int read_musl_call(const struct ms_tracked_process *tracked, enum ms_libc_function function,
                          const struct ms_regs *regs, struct ms_alloc_request *request)
{
    uint64_t first = ms_regs_argument(regs, 0);
    uint64_t second = ms_regs_argument(regs, 1);
    switch (function) {
    case MS_LIBC_MALLOC:
        return in_slot(request, first);
    case MS_LIBC_REALLOC: {
        struct ms_chunk old =
            ms_libc_chunk_of(&tracked->allocators.libc, ms_tracked_reader(tracked), first);
        request->old_size = old.is_mapped ? 0 : old.size;
        return in_slot(request, second);
    }
    default:
        return in_slot(request,
                       second + MS_MAX(first, MS_CHUNK_HEADER_SIZE) - MS_CHUNK_HEADER_SIZE);
    }
}

int ms_call_read(const struct ms_tracked_process *tracked, enum ms_libc_function function,
                 const struct ms_regs *regs, struct ms_alloc_request *request)
{
    uint64_t first = ms_regs_argument(regs, 0);
    uint64_t second = ms_regs_argument(regs, 1);
    uint64_t third = ms_regs_argument(regs, 2);
    uint64_t product;
    request->return_address = ms_regs_return_address(regs, ms_tracked_reader(tracked));
    request->return_sp = regs->value[MS_REG_SP] + MS_RETURN_ADDRESS_SIZE;
    bool from_libc = ms_range_holds(tracked->allocators.libc.image, request->return_address);

    if (tracked->allocators.libc.is_musl && function < MS_LIBC_MREMAP)
        return read_musl_call(tracked, function, regs, request);

    /* realloc of NULL and memalign with a small alignment call malloc, and are counted there. */
    switch (function) {
    case MS_LIBC_MALLOC:
        return in_heap(request, first);
    case MS_LIBC_CALLOC:
        return __builtin_mul_overflow(first, second, &product) ? NOT_COUNTED
                                                               : in_heap(request, product);
    case MS_LIBC_REALLOC:
        request->old_size = first ? ms_chunk_of(ms_tracked_reader(tracked), first).size : 0;
        return request->old_size && second ? in_heap(request, second) : NOT_COUNTED;
    case MS_LIBC_MEMALIGN:
    case MS_LIBC_ALIGNED_ALLOC:
        /* In glibc 2.17 posix_memalign, which has counted the call, passes it on to memalign. */
        if (ms_range_holds(tracked->allocators.libc.functions[MS_LIBC_POSIX_MEMALIGN],
                           request->return_address))
            return NOT_COUNTED;
        return first > MS_CHUNK_HEADER_SIZE ? in_heap(request, second) : NOT_COUNTED;
    case MS_LIBC_POSIX_MEMALIGN:
        request->result_place = first;
        return second > MS_CHUNK_HEADER_SIZE ? in_heap(request, third) : NOT_COUNTED;
    case MS_LIBC_MREMAP:
        request->old_size = second;
        request->for_malloc = from_libc;
        return third > second ? in_pages(request, third) : NOT_COUNTED;
    default:
        request->for_malloc = from_libc;
        /* A stack is mostly untouched, and threads are counted on their own. */
        if (is_for_an_allocator(tracked, regs, request->return_address) ||
            ms_regs_argument(regs, 3) & (MAP_FIXED | MAP_STACK))
            return NOT_COUNTED;
        return in_pages(request, second);
    }
}
