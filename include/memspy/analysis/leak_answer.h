/* The answer of `memspy leak`, and the evidence that leak_causes.h makes it from. */
#pragma once

#include "memspy/analysis/holder_growth.h"
#include "memspy/analysis/leak_result.h"

#define MS_CAUSE_LINES_MAX 3

/* A write to the length of a watched container. */
struct ms_length_change {
    uint64_t container;
    int64_t change; /* 0 where writes may have been missed */
    uint32_t stack; /* in the evidence's @live profile; empty for a fall */
};

struct ms_leak_evidence {
    struct ms_snapshot_series series;
    struct ms_profile recorded;       /* from the first snapshot to the last */
    struct ms_leak_estimate estimate; /* of @recorded */
    struct ms_profile *live;          /* has every frame that was seen. Lines are added to it. */
    MS_VEC(struct ms_length_change) changes;
    /* Returns a line of the target's source, which the caller frees, or NULL. */
    char *(*read_source)(void *context, const struct ms_line_of_code *line, bool *has_changed);
    void *context;
};

enum ms_cause_kind {
    MS_CAUSE_HOLDER,
    MS_CAUSE_NATIVE,
    MS_CAUSE_EXTENSION,
    MS_CAUSE_GARBAGE,
    MS_CAUSE_FRAGMENTATION,
    MS_CAUSE_COPY_ON_WRITE,
    MS_CAUSE_RESOURCE,
};

/* How a line is known. */
enum ms_line_basis {
    MS_LINE_ADDS,      /* it was seen to raise the container's length */
    MS_LINE_ALLOCATES, /* its blocks were seen to stay */
    MS_LINE_TOUCHES,   /* it brought in pages that stayed */
    MS_LINE_COPIES,    /* it wrote to shared pages */
    MS_LINE_MATCHES,   /* its source text would do it */
};

struct ms_cause_line {
    const struct ms_profile *profile;
    uint32_t frame;
    uint32_t stack;
    enum ms_line_basis basis;
    bool is_inferred; /* it was not seen to be behind this very cause */
};

/* Its texts are escaped, and belong to the answer or to the evidence. */
struct ms_cause {
    enum ms_cause_kind kind;
    double bytes;
    bool came_at_once; /* so it ranks after those that go on */
    const char *name;
    const char *path;               /* NULL unless it is a holder's; then also the name */
    const char *type;               /* or NULL */
    const char *detail;             /* as "list, +10,228 str", or NULL */
    const char *advice;             /* or NULL */
    const char *const *patterns;    /* of source lines that would cause it; may be NULL */
    struct ms_holder_growth growth; /* its chain is 0 unless it is a holder's */
    struct ms_cause_line lines[MS_CAUSE_LINES_MAX];
    size_t line_count;
};

typedef MS_VEC(struct ms_cause) ms_causes;

/* A zeroed one is empty. Sizes are in bytes. */
struct ms_leak_answer {
    const struct ms_leak_evidence *evidence;
    enum ms_verdict verdict;
    double seconds;
    double grew; /* by the kernel's account */
    uint64_t first_size;
    uint64_t last_size;
    ms_causes causes;   /* largest first */
    ms_causes others;   /* holders that grew too, but not as a leak does */
    double unexplained; /* @grew less the causes; negative where they fill free space */
    double watch_for;   /* the seconds that it would take to tell, or 0 */
    unsigned workers;   /* the processes that the examined one was chosen from, or 0 */
    unsigned growing_workers;
    unsigned checked_workers; /* of those that grew, with the examined one */
    unsigned sharing_workers; /* of those, the ones that have the first cause */
    struct ms_strings strings;
    MS_VEC(const char *) notes;
};

/* Returns the answer's own copy of @text, which it frees. */
const char *ms_leak_answer_keep(struct ms_leak_answer *answer, char *text);
/* Adds @text, which it escapes and frees. */
void ms_leak_answer_note(struct ms_leak_answer *answer, char *text);
void ms_leak_answer_free(struct ms_leak_answer *answer);
