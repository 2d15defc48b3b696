/*
 * Ranks the causes of growth for `memspy leak`. It joins a series of heap snapshots, which say who
 * holds the growth, with a recording of the same time, which says how much grew and by which lines.
 */
#pragma once

#include "memspy/analysis/leak_answer.h"

void ms_leak_answer_build(struct ms_leak_answer *answer, struct ms_leak_evidence *evidence);
