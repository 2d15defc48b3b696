/* Decides whether a process that the user named can be sampled, and says why not. */
#pragma once

#include "memspy/sample/subject.h"

/* Waits a moment for an interpreter that is still starting. */
int ms_admit(struct ms_subject *subject, bool will_trace, struct ms_error *err);
