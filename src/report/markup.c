#include "memspy/report/markup.h"

#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/embed.h"

/* The Content-Security-Policy: even with a bug, a page can neither load nor send anything. */
#define POLICY \
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"

/* clang-format off */
#define PART(name) MS_FILE("src/report/page/" name)
MS_EMBED(ms_page_body, PART("page.html"));
MS_EMBED(ms_page_style, PART("page.css"));
#define SHARED_SCRIPTS PART("text.js") PART("canvas.js") PART("icicle.js") PART("table.js")
MS_EMBED(ms_page_script,
         SHARED_SCRIPTS PART("capture.js") PART("analysis.js") PART("lanes.js") PART("timeline.js")
         PART("branch.js") PART("flame.js") PART("columns.js") PART("header.js")
         PART("verdict.js") PART("peak.js") PART("menus.js") PART("findings.js") PART("source.js")
         PART("address.js") PART("main.js"));
MS_EMBED(ms_heap_page_body, PART("heap.html"));
MS_EMBED(ms_heap_page_script, SHARED_SCRIPTS PART("holdings.js") PART("heap_summary.js")
         PART("heap.js"));
MS_EMBED(ms_leak_page_body, PART("leak.html"));
MS_EMBED(ms_leak_page_script, PART("text.js") PART("canvas.js") PART("leak.js"));
MS_EMBED(ms_svg_style, PART("svg.css"));
MS_EMBED(ms_svg_script, PART("svg.js"));
/* clang-format on */

void ms_put_markup(FILE *out, const char *text)
{
    for (;;) {
        size_t plain = strcspn(text, "<>&\"");
        fwrite(text, 1, plain, out);
        text += plain;
        if (!*text)
            return;
        fputs(*text == '<'   ? "&lt;"
              : *text == '>' ? "&gt;"
              : *text == '&' ? "&amp;"
                             : "&quot;",
              out);
        text++;
    }
}

void ms_page_begin(FILE *out, const char *title, const char *body, json_t *facts)
{
    fputs("<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"" POLICY "\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
          "<link rel=\"icon\" href=\"data:,\">\n<title>memspy: ",
          out);
    ms_put_markup(out, title);
    fprintf(out, "</title>\n<style>\n%s</style>\n</head>\n<body>\n%s", ms_page_style, body);

    /* Escape <, the only character that could end the script element early. */
    ms_autofree char *source = ms_json_source(facts);
    fputs("<script id=\"facts\" type=\"application/json\">", out);
    for (const char *at = source; *at; at++) {
        if (*at == '<')
            fputs("\\u003c", out);
        else
            putc_unlocked(*at, out);
    }
    fputs("</script>\n", out);
}

void ms_page_end(FILE *out, const char *script)
{
    fprintf(out, "<script>\n\"use strict\";\n%s</script>\n</body>\n</html>\n", script);
}
