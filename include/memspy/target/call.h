/* Describes what a blocked system call is waiting on, for dump/. */
#pragma once

#include "memspy/target/arch.h"
#include "memspy/target/descriptions.h"
#include "memspy/target/descriptors.h"

/* The most descriptors to describe for one system call. A poll may have thousands. */
#define MS_CALL_DESCRIPTORS_MAX 8

void ms_call_describe(const struct ms_syscall *call, struct ms_reader *reader,
                      struct ms_descriptors *descriptors, struct ms_call_description *ret);
void ms_call_description_free(struct ms_call_description *description);

struct ms_futex_wait {
    uint64_t address; /* 0 if the call is not a futex wait */
    uint32_t expected;
    bool has_timeout;
    bool inherits_priority;
};

struct ms_futex_wait ms_call_futex(const struct ms_syscall *call);
