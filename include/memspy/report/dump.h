/* Writes a dump as text or as JSON, for cli/dump.c. */
#pragma once

#include <stdio.h>

#include "memspy/profile/dump.h"
#include "memspy/report/source_finder.h"

void ms_write_dump_text(FILE *out, const struct ms_dump *dump, struct ms_source_finder sources,
                        bool colour);
void ms_write_dump_json(FILE *out, const struct ms_dump *dump, bool with_children);
