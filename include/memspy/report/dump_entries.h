/* Writes the threads and the tasks of a process, with similar ones grouped, for dump_text.c. */
#pragma once

#include "memspy/report/traceback.h"

void ms_write_dump_entries(const struct ms_dump_page *page);
/* Returns a hash of what a thread's entry shows, apart from ids and addresses. */
uint64_t ms_thread_entry_key(const struct ms_dump *dump, const struct ms_dumped_thread *dumped);
