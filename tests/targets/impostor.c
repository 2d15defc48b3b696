/*
 * impostor VERSION OFFSET [free-threaded]: publishes that version, with every offset set to OFFSET.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifdef NOT_PYTHON
#define NAME "other"
#define COOKIE "none"
#else
#define NAME "_PyRuntime"
#define COOKIE "xdebugpy"
#endif

struct {
    char cookie[8];
    uint64_t version;
    uint64_t free_threaded;
    uint64_t offsets[200];
} runtime __asm__(NAME) = {.cookie = COOKIE};

int main(int argc, char **argv)
{
    runtime.version = strtoull(argv[1], NULL, 0);
    runtime.free_threaded = argc > 3;
    for (size_t i = 0; i < 200; i++)
        runtime.offsets[i] = strtoull(argv[2], NULL, 0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    puts("null");
    fflush(stdout);
    return pause();
}
