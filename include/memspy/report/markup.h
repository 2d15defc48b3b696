/* What the HTML page and the SVG picture share. */
#pragma once

#include <stdio.h>

/* For text that has been through ms_escape. Also right in a quoted attribute. */
void ms_put_markup(FILE *out, const char *text);

/* The files of src/report/page/. */
extern const char ms_page_body[];
extern const char ms_page_style[];
extern const char ms_page_script[];
extern const char ms_svg_style[];
extern const char ms_svg_script[];
