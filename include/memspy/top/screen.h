/* Draws top's view on the terminal, for cli/top.c. */
#pragma once

#include "memspy/top/view.h"

/* Draws the whole screen, scrolling @view so that its selection is visible. */
void ms_screen_draw(struct ms_top_view *view);
