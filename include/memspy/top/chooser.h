/* The screen on which a bare `memspy top` offers the Python processes, for cli/top_choice.c. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "memspy/top/view.h"

/* A zeroed one with lines is ready. All its text must be escaped already. */
struct ms_chooser {
    const char *heading;
    char *const *lines;
    size_t count;
    char *const *notes;
    size_t note_count;
    size_t selected; /* among all lines, whatever the filter hides */
    size_t first_shown;
    char filter[MS_TOP_FILTER_MAX];
    bool edits_filter;
};

enum ms_choice {
    MS_CHOSE_NOTHING,
    MS_CHOSE_TREE,
    MS_CHOSE_PROCESS,
    MS_CHOSE_REFRESH,
    MS_CHOSE_QUIT,
};

void ms_chooser_draw(struct ms_chooser *chooser);
/* Applies @key, a curses key code. */
enum ms_choice ms_chooser_press(struct ms_chooser *chooser, int key);
