/*
 * The words for waits that dump_text.c and dump_json.c share. They may contain unescaped text from
 * the target. The caller frees those that are not const.
 */
#pragma once

#include "memspy/base/buffer.h"
#include "memspy/profile/dump.h"

const char *ms_wait_kind_name(enum ms_wait_kind kind);
/* "a Lock", "the GIL"; NULL for a system call. */
const char *ms_wait_object(enum ms_wait_kind kind);
const char *ms_task_state_name(enum ms_async_state state);
/* "running", "idle", "stopped" or "ended". */
const char *ms_child_state_name(const struct ms_child *child);
/* "empty" or "full"; NULL unless the descriptor is a pipe or a Unix socket that is known to be. */
const char *ms_channel_state(const struct ms_named_descriptor *descriptor);

/*
 * Returns "for an RLock at 0x7f3a, held by ..." or "in read on ...", or NULL if there is no wait.
 * @pid is the process that waits.
 */
char *ms_wait_text(const struct ms_explanation *explanation, pid_t pid, const struct ms_wait *wait);
/* Adds the same for a verdict, without the address and the kind of lock. */
void ms_add_brief_wait(ms_buffer *text, const struct ms_explanation *explanation,
                       const struct ms_wait *wait);
void ms_add_thread_name(ms_buffer *text, const struct ms_explanation *explanation, pid_t tid);
/* Ends @text, and returns it as a string. */
char *ms_finish_text(ms_buffer *text);
