/* Handles top's keys, for cli/top.c. One table gives both their actions and the help screen. */
#pragma once

#include "memspy/top/view.h"

/* Actions that the caller must carry out. */
enum ms_top_request {
    MS_TOP_NOTHING,
    MS_TOP_QUIT,
    MS_TOP_RESET,
    MS_TOP_SAVE,
};

/* Applies @key, a curses key code, and updates the view's rows. */
enum ms_top_request ms_top_press(struct ms_top_view *view, int key);

/* These two also serve chooser.c. Returns how many rows @key moves a selection down, or 0. */
long ms_top_rows_of_key(int key, size_t page_rows);
/* Applies @key to @filter, of MS_TOP_FILTER_MAX bytes. Returns whether the editing goes on. */
bool ms_top_edit_filter(char *filter, int key);

struct ms_top_key_help {
    const char *keys;
    const char *text;
};

/* Returns the help for binding @index. Past the last one, both members are NULL. */
struct ms_top_key_help ms_top_key_help(size_t index);
