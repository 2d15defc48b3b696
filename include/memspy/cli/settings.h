/* Turns the command line into a session's settings, for each command that samples. */
#pragma once

#include "memspy/cli/options.h"
#include "memspy/record/session.h"

struct ms_session_settings ms_session_settings_of(const struct ms_options *options);
