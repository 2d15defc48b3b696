/* Lays a view out on the terminal. */
#pragma once

#include "memspy/top/view.h"

/* Also scrolls the view to its selection. */
void ms_screen_draw(struct ms_top_view *view);
