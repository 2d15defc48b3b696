/*
 * Wraps curses for screen.c and cli/top.c: takes over the terminal, writes any text safely, and
 * always restores it.
 */
#pragma once

#include <stdbool.h>

#include "memspy/base/error.h"

enum ms_style {
    MS_STYLE_PLAIN,
    MS_STYLE_STRONG,
    MS_STYLE_FAINT,
    MS_STYLE_BAR,
    MS_STYLE_BAR_MARKED,
    MS_STYLE_SELECTED,
    MS_STYLE_ALERT,
    MS_STYLE_CYAN,
    MS_STYLE_GREEN,
    MS_STYLE_YELLOW,
    MS_STYLE_MAGENTA,
    MS_STYLE_COUNT,
};

#define MS_NO_KEY (-1)

/* Starts curses. It forks the keeper, so call it before there are threads. */
int ms_terminal_open(bool colour, struct ms_error *err);
void ms_terminal_close(void);
/* Restores the terminal until the next drawing. */
void ms_terminal_suspend(void);
/* Makes the next drawing repaint the whole screen. */
void ms_terminal_invalidate(void);
/* Returns the next key, or MS_NO_KEY without waiting. */
int ms_terminal_key(void);

struct ms_terminal_size {
    int rows;
    int columns;
};

/* Starts an empty frame, and returns the terminal's current size. */
struct ms_terminal_size ms_terminal_begin(void);
void ms_terminal_show(void);
void ms_terminal_start_row(int row);
/* Adds as much of the escaped UTF-8 @text as fits in the row. */
void ms_terminal_put(enum ms_style style, const char *text);
/* Adds spaces up to @column. */
void ms_terminal_pad(enum ms_style style, int column);
bool ms_terminal_has_unicode(void);
/* Returns the columns that ms_terminal_put would take for @text. */
size_t ms_terminal_width(const char *text);
