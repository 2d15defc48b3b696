/* Turns the command line into the settings of the layers that know nothing of it. */
#pragma once

#include "memspy/cli/options.h"
#include "memspy/record/session.h"

struct ms_session_settings ms_session_settings_of(const struct ms_options *options);
