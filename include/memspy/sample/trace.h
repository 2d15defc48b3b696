/* One sample as it leaves the sampler: paired, but with its native frames not yet named. */
#pragma once

#include "memspy/native/binary.h"
#include "memspy/python/code.h"
#include "memspy/sample/figures.h"

enum ms_entry_kind {
    MS_ENTRY_PYTHON,
    MS_ENTRY_NATIVE,
    MS_ENTRY_GAP,
    MS_ENTRY_TRUNCATED,
};

/* What is known about a native frame without its name. */
enum ms_entry_role {
    MS_ROLE_INTERPRETER = 1,
    MS_ROLE_EVALUATOR = 2,
    MS_ROLE_TRAMPOLINE = 4,
    MS_ROLE_LEADS_TO_PYTHON = 8, /* calls the evaluator, or is older than every Python frame */
    MS_ROLE_NO_POSITION = 16,
};

struct ms_entry {
    enum ms_entry_kind kind;
    unsigned roles;
    union {
        struct ms_function *function;
        struct ms_binary *binary; /* NULL for generated code */
    };
    uint64_t place; /* a line, or an address in the binary's file */
};

/* Counted: a sleeping thread's samples share one. */
struct ms_trace {
    atomic_uint references;
    uint32_t memo; /* for the one consumer */
    size_t count;
    struct ms_entry entries[]; /* outermost first */
};

/* Takes its own references to what @entries point at. */
struct ms_trace *ms_trace_create(const struct ms_entry *entries, size_t count);
struct ms_trace *ms_trace_share(struct ms_trace *trace);
void ms_trace_release(struct ms_trace *trace);

/* Counted, and replaced when a name changes. */
struct ms_thread_label {
    atomic_uint references;
    uint64_t serial; /* unlike ids, never reused */
    pid_t pid;
    pid_t tid;
    pid_t inner_tid;
    char *name; /* Python's, or NULL */
    char kernel_name[32];
    char kernel_state;
};

/* A copy of @model under @name, which may be NULL. */
struct ms_thread_label *ms_thread_label_create(const struct ms_thread_label *model,
                                               const char *name);
struct ms_thread_label *ms_thread_label_share(struct ms_thread_label *label);
void ms_thread_label_release(struct ms_thread_label *label);

struct ms_sample {
    uint64_t time;
    uint64_t weight; /* the time that it stands for, which ends about then */
    uint64_t ticks;
    unsigned state; /* of enum ms_thread_state */
    uint64_t gil;   /* tells apart the GILs that threads hold */
    struct ms_thread_label *thread;
    struct ms_trace *trace; /* NULL if the thread could not be read */
    char *problem;          /* in that case */
};

typedef MS_VEC(struct ms_sample) ms_samples;

/* Releases the samples and keeps the room. */
void ms_samples_clear(ms_samples *samples);
