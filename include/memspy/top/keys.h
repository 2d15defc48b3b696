/* What top's keys do. One table has them, for acting and for help. */
#pragma once

#include "memspy/top/view.h"

/* What the view cannot do by itself. */
enum ms_top_request {
    MS_TOP_NOTHING,
    MS_TOP_QUIT,
    MS_TOP_RESET,
    MS_TOP_SAVE,
};

/* @key is as curses gives it. Leaves the view up to date. */
enum ms_top_request ms_top_press(struct ms_top_view *view, int key);

struct ms_top_key_help {
    const char *keys;
    const char *text;
};

/* Past the last one, both are NULL. */
struct ms_top_key_help ms_top_key_help(size_t index);
