/* Where the posts stand and when they open, and how many calls each sample then stands for. */
#pragma once
#include "memspy/memory/catch.h"

/* What the posts of one process share. A zeroed one with its first three members is ready. */
struct ms_posts {
    struct ms_hunt *hunt;
    struct ms_streams *streams;
    struct ms_catcher *catcher;
    double cpu_per_turn; /* in seconds: what one window stands for. The engine sets this */
    unsigned new_turns;  /* since the engine last took the count */
};

/*
 * Here and for catches and vigils, a function that returns bool says whether the thread is likely
 * to stop again at once.
 */

/* Draws the roving post's next stream. @stop is NULL unless the thread is in one. */
bool ms_posts_turn(struct ms_posts *posts, struct ms_probed_thread *probed,
                   const struct ms_stop *stop);
/* Keeps the lookout standing. With @wants_turn the other gets a new stream, but no window. */
void ms_posts_tend(struct ms_posts *posts, struct ms_probed_thread *probed, bool wants_turn);
bool ms_post_rang(struct ms_posts *posts, struct ms_probed_thread *probed, struct ms_post *post,
                  const struct ms_stop *stop);
bool ms_posts_clock_rang(struct ms_posts *posts, struct ms_probed_thread *probed,
                         const struct ms_stop *stop);
void ms_posts_withdraw(struct ms_posts *posts, struct ms_probed_thread *probed);
