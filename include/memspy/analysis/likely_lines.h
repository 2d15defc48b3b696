/*
 * Infers from the user's own source which lines would add to a holder, where no write was seen. It
 * reads only lines that the process has code for. For leak_lines.c.
 */
#pragma once

#include "memspy/analysis/leak_answer.h"

enum ms_likeness {
    MS_LIKE_NOTHING,
    MS_LIKE_USE,   /* it assigns the holder's name, or calls some method of it */
    MS_LIKE_STORE, /* it stores under that name, as in NAME[key] = or NAME.append( */
    MS_LIKE_SHAPE, /* it matches a pattern of the cause's known shape */
};

/* Adds the likeliest lines that are @least alike, as frames of the evidence's live profile. */
void ms_likely_lines_find(struct ms_leak_evidence *evidence, const struct ms_cause *cause,
                          enum ms_likeness least, ms_ids *ret);
