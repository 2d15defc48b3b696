/* top on a terminal. */
#pragma once

#include "memspy/base/error.h"
#include "memspy/top/view.h"

struct ms_screen;

enum ms_screen_request {
    MS_SCREEN_NOTHING,
    MS_SCREEN_QUIT,
    MS_SCREEN_RESET,
};

int ms_screen_open(bool colour, struct ms_screen **ret, struct ms_error *err);
void ms_screen_close(struct ms_screen *screen);
/* Gives the terminal back until the next drawing. */
void ms_screen_suspend(struct ms_screen *screen);
/* Makes the next drawing start from nothing. */
void ms_screen_forget(struct ms_screen *screen);
/* Also follows a change in the terminal's size. */
void ms_screen_draw(struct ms_screen *screen, const struct ms_top_view *view);
/* Takes the keys that are waiting. */
enum ms_screen_request ms_screen_read_keys(struct ms_screen *screen);
