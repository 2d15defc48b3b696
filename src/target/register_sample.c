#include "memspy/target/register_sample.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "memspy/target/stop_clock.h"

/* In bytes, and whole pages of any size. The ring buffer holds one record, so that the first sample
 * is the one that is kept. */
#define RING_SIZE (16 * MS_PAGE_SIZE)
#define STACK_SIZE (RING_SIZE - MS_PAGE_SIZE)
/* The bytes at the top of the stack that stand for its innermost frames. */
#define COMPARED_SIZE 2048

struct record {
    struct perf_event_header header;
    uint64_t abi;
    uint64_t registers[MS_REG_COUNT];
    uint64_t stack_size;
    uint8_t stack[STACK_SIZE];
    uint64_t copied_size;
};

static size_t gather(struct ms_reader *reader, const struct ms_span *spans, size_t count)
{
    const struct ms_register_sampler *sampler = (struct ms_register_sampler *)reader;
    size_t got = sampler->source->gather(sampler->source, spans, count);
    for (const struct ms_span *span = spans; span < spans + count; span++) {
        uint64_t start = MS_MAX(span->address, sampler->stack.start);
        uint64_t end = MS_MIN(span->address + span->size, sampler->stack.end);
        if (start < end)
            memcpy((uint8_t *)span->into + (start - span->address),
                   sampler->stack_bytes + (start - sampler->stack.start), end - start);
    }
    return got;
}

static int open_event(pid_t tid, bool is_user_only)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(event),
                                    .config = PERF_COUNT_SW_TASK_CLOCK,
                                    .sample_period = MS_STOP_CLOCK_PERIOD,
                                    .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                    .sample_regs_user = MS_PERF_ALL_REGISTERS,
                                    .sample_stack_user = STACK_SIZE,
                                    .disabled = 1,
                                    .exclude_kernel = is_user_only,
                                    .exclude_hv = 1};
    return (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

static void close_event(struct ms_register_sampler *sampler)
{
    if (!sampler->buffer)
        return;
    munmap(ms_steal(sampler->buffer), ms_kernel_page_size() + RING_SIZE);
    ms_close_at(&sampler->fd);
}

static bool attach(struct ms_register_sampler *sampler, pid_t tid)
{
    close_event(sampler);
    int fd = open_event(tid, sampler->is_user_only);
    if (fd < 0 && errno == EACCES && !sampler->is_user_only) {
        fd = open_event(tid, true);
        sampler->is_user_only = fd >= 0;
    }
    void *buffer = fd < 0 ? MAP_FAILED
                          : mmap(NULL, ms_kernel_page_size() + RING_SIZE, PROT_READ | PROT_WRITE,
                                 MAP_SHARED, fd, 0);
    if (buffer == MAP_FAILED) {
        ms_close_at(&fd);
        return false;
    }
    sampler->covers_kernel = !sampler->is_user_only;
    sampler->tid = tid;
    sampler->fd = fd;
    sampler->buffer = buffer;
    return true;
}

bool ms_register_sampler_start(struct ms_register_sampler *sampler, pid_t tid,
                               struct ms_reader *source)
{
    if (!ms_stop_clocks_exist() ||
        ((!sampler->buffer || sampler->tid != tid) && !attach(sampler, tid)))
        return false;
    struct perf_event_mmap_page *page = sampler->buffer;
    __atomic_store_n(&page->data_tail, page->data_head, __ATOMIC_RELEASE);
    sampler->reader = (struct ms_reader){.gather = gather};
    sampler->source = source;
    return ioctl(sampler->fd, PERF_EVENT_IOC_ENABLE, 0) == 0;
}

bool ms_register_sampler_is_ready(const struct ms_register_sampler *sampler)
{
    const struct perf_event_mmap_page *page = sampler->buffer;
    return __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE) - page->data_tail >=
           sizeof(struct record);
}

/* Copies the sample out of the ring buffer, or returns NULL. A PERF_RECORD_LOST may precede it. */
static const struct record *copy_record(struct ms_register_sampler *sampler)
{
    const struct perf_event_mmap_page *page = sampler->buffer;
    const uint8_t *ring = (const uint8_t *)page + ms_kernel_page_size();
    size_t size = page->data_head - page->data_tail;
    size_t start = page->data_tail % RING_SIZE;
    size_t before_end = MS_MIN(size, RING_SIZE - start);
    uint8_t *bytes = sampler->record = sampler->record ?: ms_alloc(RING_SIZE);
    memcpy(bytes, ring + start, before_end);
    memcpy(bytes + before_end, ring, size - before_end);
    for (size_t at = 0; at + sizeof(struct record) <= size;) {
        const struct record *record = (const struct record *)(bytes + at);
        if (record->header.type == PERF_RECORD_SAMPLE)
            return record->header.size == sizeof(*record) ? record : NULL;
        at += record->header.size ?: size;
    }
    return NULL;
}

bool ms_register_sampler_finish(struct ms_register_sampler *sampler)
{
    ioctl(sampler->fd, PERF_EVENT_IOC_DISABLE, 0);
    const struct record *record =
        ms_register_sampler_is_ready(sampler) ? copy_record(sampler) : NULL;
    if (!record) {
        /* The event may be on a thread that has ended, and whose id is in use again. */
        close_event(sampler);
        return false;
    }
    ms_arch_perf_registers(record->registers, &sampler->regs);
    uint64_t sp = sampler->regs.value[MS_REG_SP];
    sampler->stack = (struct ms_range){sp, sp + record->copied_size};
    sampler->stack_bytes = record->stack;
    sampler->has_whole_stack = record->copied_size < STACK_SIZE;
    return true;
}

bool ms_register_sampler_is_current(const struct ms_register_sampler *sampler)
{
    uint8_t now[COMPARED_SIZE];
    size_t size = MS_MIN(sizeof(now), sampler->stack.end - sampler->stack.start);
    return ms_peek(sampler->source, sampler->stack.start, now, size) &&
           memcmp(now, sampler->stack_bytes, size) == 0;
}

void ms_register_sampler_close(struct ms_register_sampler *sampler)
{
    close_event(sampler);
    free(ms_steal(sampler->record));
}
