/*
 * The sentences that dump_text.c and dump_json.c share. They may contain unescaped text from the
 * target. The caller frees those that are not const.
 */
#pragma once

#include "memspy/profile/dump.h"

const char *ms_wait_kind_name(enum ms_wait_kind kind);
const char *ms_task_state_name(enum ms_async_state state);
/*
 * Returns "for an RLock at 0x7f3a, held by ..." or "in read on ...", or NULL if there is no wait.
 */
char *ms_wait_text(const struct ms_explanation *explanation, const struct ms_wait *wait);

struct ms_verdict_line {
    const char *kind;
    char *text;
    ms_pid_list threads;
};

typedef MS_VEC(struct ms_verdict_line) ms_verdict_lines;

void ms_verdict_lines_add(const struct ms_explanation *explanation, ms_verdict_lines *ret);
void ms_verdict_lines_free(ms_verdict_lines *lines);
