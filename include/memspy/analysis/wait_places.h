/*
 * Knows where the standard library and common servers wait for work, and where they handle a
 * request. stalls.c learns the same of any other code from its samples, which takes some time.
 */
#pragma once

#include "memspy/profile/profile.h"

enum ms_place_kind {
    MS_PLACE_UNKNOWN,
    MS_PLACE_IDLE,      /* it waits for work */
    MS_PLACE_REQUEST,   /* it handles a request or a task */
    MS_PLACE_PRIMITIVE, /* it waits on an Event or a thread, which idle threads do too */
    MS_PLACE_QUEUE,     /* it waits for an item */
    MS_PLACE_CHILD,     /* it waits for a command that it has started */
    MS_PLACE_IMPORT,
};

/* @frames are the Python frames of a stack, outermost first. */
enum ms_place_kind ms_place_kind_of(const struct ms_profile *profile, const ms_ids *frames);
