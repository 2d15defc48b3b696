/*
 * Learns from samples which calls a service's threads make again and again, and which of those do
 * its work, for stalls.c. Call sites go by a hash of the stack down to them, so all workers share
 * what is learnt, and it outlasts a capture.
 */
#pragma once

#include "memspy/analysis/wait_places.h"

/* One frame of the stack that a thread was last seen with. */
struct ms_seen_frame {
    uint64_t call;  /* a hash of the stack down to its function */
    uint64_t site;  /* the same, down to its line */
    uint64_t since; /* the date from which every sample has had @call */
    bool is_own_code;
};

typedef MS_VEC(struct ms_seen_frame) ms_seen_frames;

/* What has been seen at one call or site. */
struct ms_habit {
    uint64_t running;      /* the time for which threads ran under it */
    uint64_t longest_wait; /* of those at this very site that have ended */
    uint32_t entries; /* how often a thread was seen to come to it from elsewhere in its function */
    uint32_t waits;
    bool is_idle; /* threads wait there for work */
};

/* A zeroed one is empty. */
struct ms_habits {
    struct ms_map by_hash;
};

/* The result is valid until the next call. */
struct ms_habit *ms_habit_of(struct ms_habits *habits, uint64_t hash);
/* Replaces @levels with the Python @frames of a thread's next sample, which has the date @date. */
void ms_habits_move(struct ms_habits *habits, ms_seen_frames *levels,
                    const struct ms_profile *profile, const ms_ids *frames, uint64_t date);
void ms_habits_add_running(struct ms_habits *habits, const ms_seen_frames *levels, uint64_t time);
/* Whether the stack passes through a call that a loop makes again and again, and that does its
 * work. */
bool ms_habits_is_in_work(struct ms_habits *habits, const ms_seen_frames *levels);
void ms_habits_free(struct ms_habits *habits);
