/* What the HTML pages and the SVG picture share. */
#pragma once

#include <stdio.h>

#include "memspy/report/json.h"

/* For text that has been through ms_escape. Also right in a quoted attribute. */
void ms_put_markup(FILE *out, const char *text);

/* Everything up to the scripts, with @facts for them to read. Releases @facts. */
void ms_page_begin(FILE *out, const char *title, const char *body, json_t *facts);
void ms_page_end(FILE *out, const char *script);

/* The files of src/report/page/. */
extern const char ms_page_body[];
extern const char ms_page_style[];
extern const char ms_page_script[];
extern const char ms_heap_page_body[];
extern const char ms_heap_page_script[];
extern const char ms_svg_style[];
extern const char ms_svg_script[];
