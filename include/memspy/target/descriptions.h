/*
 * Plain descriptions of a blocked call and a fatal signal. call.c and the core reader fill them in,
 * and report/ prints them without depending on any code that reads a target.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "memspy/base/vec.h"

struct ms_named_descriptor {
    int number;
    char *target; /* NULL if unknown */
};

/* What a blocked system call is waiting on. A zeroed ms_call_description is empty. */
struct ms_call_description {
    char *name;
    char *object; /* "for process 81", "of /run/fifo"; or NULL */
    size_t descriptor_count;
    MS_VEC(struct ms_named_descriptor) descriptors; /* the first few of @descriptor_count */
};

struct ms_core_signal {
    int number; /* 0 if the process had taken no fatal signal */
    const char *name;
    int code;
    uint64_t address; /* the faulting address, for a fault */
    pid_t sender;     /* the sending process, if it was not a fault */
    pid_t tid;
};

static inline bool ms_core_signal_has_address(const struct ms_core_signal *signal)
{
    return signal->code > 0 && signal->code != SI_KERNEL && signal->number != SIGSYS &&
           signal->number != SIGTRAP;
}

typedef MS_VEC(char *) ms_sentences;
