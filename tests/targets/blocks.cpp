// Each way that an extension gets memory, once to keep it and once to give it back.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef __GLIBC__
// musl-gcc has no C++ library.
__attribute__((noinline)) void *operator new[](size_t size)
{
    return malloc(size);
}

__attribute__((noinline)) void operator delete[](void *block) noexcept
{
    free(block);
}
#endif

namespace
{

enum Way {
    MALLOC,
    CALLOC,
    REALLOC,
    ALIGNED,
    NEW,
    MMAP,
    GROWN,
};

const size_t ALIGNMENT = 64;

void *volatile latest;

inline __attribute__((always_inline)) void *take(int way, size_t size)
{
    void *block = nullptr;
    switch (way) {
    case MALLOC:
        block = malloc(size);
        break;
    case CALLOC:
        block = calloc(1, size);
        break;
    case REALLOC:
        latest = malloc(1);
        block = realloc(latest, size);
        break;
    case GROWN: // as a string is built: its first sizes are not the one that is kept
        latest = malloc(size / 8);
        free(latest);
        latest = malloc(size / 4);
        latest = realloc(latest, size / 2);
        block = realloc(latest, size);
        break;
    case ALIGNED:
        if (posix_memalign(&block, ALIGNMENT, size) != 0)
            abort();
        break;
    case NEW:
        block = new char[size];
        break;
    default:
        block = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    latest = block;
    return block;
}

} // namespace

extern "C" void *keep_block(int way, size_t size)
{
    void *block = take(way, size);
    memset(block, 1, size);
    return block;
}

extern "C" void churn_block(int way, size_t size)
{
    char *block = static_cast<char *>(take(way, size));
    memset(block, 1, size < 4096 ? size : 4096);
    latest = block;
    if (way == MMAP)
        munmap(block, size);
    else if (way == NEW)
        delete[] block;
    else
        free(block);
}

// Doubles a table if it is too small, as slowly as under a CPU limit.
extern "C" void grow_table(size_t needed)
{
    static void *table;
    static size_t size;
    if (needed <= size)
        return;
    size = 2 * needed;
    void *larger = memset(malloc(size), 1, size);
    usleep(100000);
    free(table);
    latest = table = larger;
}
