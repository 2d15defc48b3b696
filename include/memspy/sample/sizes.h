/*
 * The kernel's account of a process's memory, and how a process ends, for code such as profile/
 * that must know nothing of how they are read. Captures store the values of these enums.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What goes with a resident size. All are in bytes, and 0 where they are not known. */
struct ms_size_details {
    uint64_t files; /* the resident part that is pages of files, or shared memory */
    uint64_t swapped;
    uint64_t overlap; /* resident less proportional size, which a sum over processes leaves out */
    uint64_t copied;  /* so far, from pages that it shared since a fork */
    uint64_t limit;   /* of its cgroup */
    uint64_t room;    /* that is left below that limit */
};

/* How a stack came by some resident pages. */
enum ms_page_kind {
    MS_PAGES_NEW,
    MS_PAGES_OF_FILE,
    MS_PAGES_COPIED, /* by a write to a shared page, which leaves the resident size as it is */
    MS_PAGES_COARSE, /* it was running and faulting while the resident size rose */
};

enum ms_end_cause {
    MS_END_UNKNOWN,
    MS_END_EXIT,
    MS_END_SIGNAL,
};

struct ms_end_facts {
    enum ms_end_cause cause;
    int code;           /* the exit status, or the signal's number */
    bool by_oom_killer; /* its cgroup counted such a kill at that time */
    uint64_t resident;  /* when it was last read */
};
