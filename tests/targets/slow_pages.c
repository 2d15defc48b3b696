/* Memory whose every page makes its first reader sleep, as a file on a slow disk does. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Longer than memspy waits before it checks on a thread that has not stopped. */
#define DELAY_MICROSECONDS 2000

static int faults;

static void *serve(void *unused)
{
    for (struct uffd_msg fault; read(faults, &fault, sizeof(fault)) > 0;) {
        struct uffdio_zeropage page = {.range = {fault.arg.pagefault.address, getpagesize()}};
        usleep(DELAY_MICROSECONDS);
        ioctl(faults, UFFDIO_ZEROPAGE, &page);
    }
    return unused;
}

/* Returns NULL if userfaultfd is not allowed here. */
char *map_slow_pages(size_t size)
{
    char *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct uffdio_api api = {.api = UFFD_API};
    struct uffdio_register range = {{(unsigned long)start, size}, UFFDIO_REGISTER_MODE_MISSING, 0};
    pthread_t server;
    faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
    return ioctl(faults, UFFDIO_API, &api) || ioctl(faults, UFFDIO_REGISTER, &range) ||
                   pthread_create(&server, NULL, serve, NULL)
               ? NULL
               : start;
}
