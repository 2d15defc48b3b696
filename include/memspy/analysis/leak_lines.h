/*
 * Gives each cause of growth its lines: those that were seen to add to it, or else those that were
 * seen to allocate, or whose source would do it. For leak_causes.c.
 */
#pragma once

#include "memspy/analysis/leak_answer.h"

/* @causes is largest first. */
void ms_cause_lines_find(struct ms_leak_evidence *evidence, ms_causes *causes);
/* Returns how many rises of the length of the container at @address no fall has undone. */
size_t ms_lasting_additions(const struct ms_leak_evidence *evidence, uint64_t address);
