/*
 * Gets the registers and the top of the stack of a running thread without stopping it: the kernel
 * copies them in a timer interrupt, as for `perf record --call-graph dwarf`. The sampler uses this
 * for the native stack of a thread that it may not stop.
 */
#pragma once

#include "memspy/target/arch.h"
#include "memspy/target/image.h"

/* Zero it to initialize it. It serves one thread at a time, because its buffer is locked memory. */
struct ms_register_sampler {
    /* Once there is a sample: reads its stack from the sample, and all else from @source. */
    struct ms_reader reader;
    struct ms_reader *source;
    struct ms_regs regs;
    struct ms_range stack;
    bool has_whole_stack;

    pid_t tid;
    int fd;
    void *buffer; /* NULL while there is no event */
    uint8_t *record;
    const uint8_t *stack_bytes;
    /* memspy may not sample the kernel, so a thread in a system call gives nothing */
    bool is_user_only;
    bool covers_kernel; /* an event has been opened, and is not of that kind */
};

/* Asks for a sample of @tid within the next microseconds of its CPU time. */
bool ms_register_sampler_start(struct ms_register_sampler *sampler, pid_t tid,
                               struct ms_reader *source);
/* Whether the sample has arrived. Makes no system call. */
bool ms_register_sampler_is_ready(const struct ms_register_sampler *sampler);
/* Ends the sampling, and returns whether there is a sample. */
bool ms_register_sampler_finish(struct ms_register_sampler *sampler);
/* Whether the innermost frames are still as in the sample, as they are throughout a system call. */
bool ms_register_sampler_is_current(const struct ms_register_sampler *sampler);
void ms_register_sampler_close(struct ms_register_sampler *sampler);
