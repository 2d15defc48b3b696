/*
 * The verdicts of a dump as sentences, for dump_text.c and dump_json.c. They may contain unescaped
 * text from the target.
 */
#pragma once

#include "memspy/report/hang_words.h"

typedef MS_VEC(struct ms_verdict_line) ms_verdict_lines;

void ms_verdict_lines_add(const struct ms_explanation *explanation, ms_verdict_lines *ret);
void ms_verdict_lines_free(ms_verdict_lines *lines);
