/* Plain descriptions of a blocked call and a fatal signal, which reports can use without any code
 * that reads a target. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "memspy/base/vec.h"

struct ms_named_descriptor {
    int number;
    char *target; /* NULL if unknown */
};

/* A zeroed one is empty. */
struct ms_call_description {
    char *name;
    char *object; /* "for process 81", "of /run/fifo"; or NULL */
    size_t descriptor_count;
    MS_VEC(struct ms_named_descriptor) descriptors; /* the first of those */
};

struct ms_core_signal {
    int number; /* 0 if the process had taken no fatal one */
    const char *name;
    int code;
    uint64_t address; /* of a fault */
    pid_t sender;     /* otherwise */
    pid_t tid;
};

static inline bool ms_core_signal_has_address(const struct ms_core_signal *signal)
{
    return signal->code > 0 && signal->code != SI_KERNEL && signal->number != SIGSYS &&
           signal->number != SIGTRAP;
}

typedef MS_VEC(char *) ms_sentences;
