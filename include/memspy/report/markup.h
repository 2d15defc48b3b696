/* Escaping, page structure and embedded files, shared by the writers of pages and SVG. */
#pragma once

#include <stdio.h>

#include "memspy/report/json.h"

/* Writes @text, which has been through ms_escape, as HTML or XML. Safe in a quoted attribute. */
void ms_put_markup(FILE *out, const char *text);

/* Writes the page up to its scripts, with @facts as JSON for them to read. Releases @facts. */
void ms_page_begin(FILE *out, const char *title, const char *body, json_t *facts);
void ms_page_end(FILE *out, const char *script);

/* The files of src/report/page/. */
extern const char ms_page_body[];
extern const char ms_page_style[];
extern const char ms_page_script[];
extern const char ms_heap_page_body[];
extern const char ms_heap_page_script[];
extern const char ms_leak_page_body[];
extern const char ms_leak_page_script[];
extern const char ms_svg_style[];
extern const char ms_svg_script[];
