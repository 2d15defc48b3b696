/*
 * The state that any engine of --memory needs for one process: its budget, its allocators and its
 * traced threads. What belongs to breakpoints is in breakpoint_engine.h.
 */
#pragma once

#include "memspy/memory/budget.h"
#include "memspy/memory/clerk.h"
#include "memspy/sample/tick_context.h"

/* What all hunts share. */
struct ms_kit {
    struct ms_tick_context *tick_context;
    struct ms_costs costs;
    uint64_t random;
    size_t crowding; /* by how much the busy processes must thin their samples to share memspy */
    struct ms_stack_copy copy;
    struct ms_birth *undecoded; /* whose stack is in that copy */
    struct ms_read_cache scratch;
    struct ms_python_stack scratch_stack;
    struct ms_unwinder *unwinder;
    struct ms_memory_news outbox;
};

/* From 0 to 1, and neither. */
double ms_kit_lot(struct ms_kit *kit);

struct ms_rig;

struct ms_hunt {
    struct ms_kit *kit;
    struct ms_sampled_process *sampled;
    struct ms_account *account;
    struct ms_survey survey;
    ms_blocks for_roster; /* not yet handed to the account */
    unsigned blind_spots;

    struct ms_budget budget;
    uint64_t switch_cost; /* in nanoseconds, since the start */
    bool is_resting;      /* to pay back a debt, with every thread released */

    const struct ms_rig_ops *rig_ops; /* the engine's */
    MS_VEC(struct ms_rig *) rigs;
    struct ms_map refused; /* threads that cannot have a rig, to when they are tried again */
};

static inline struct ms_reader *ms_hunt_reader(const struct ms_hunt *hunt)
{
    return &hunt->sampled->process.reader;
}

/* 0 if it cannot be read. */
uint64_t ms_hunt_word(const struct ms_hunt *hunt, uint64_t address);

/* Takes over @account. @share is the part of the target's time that stops may take. */
void ms_hunt_init(struct ms_hunt *hunt, struct ms_kit *kit, struct ms_sampled_process *sampled,
                  struct ms_account *account, double share);
/* Its rigs must have been removed. */
void ms_hunt_deinit(struct ms_hunt *hunt);
