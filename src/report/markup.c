#include "memspy/report/markup.h"

#include <string.h>

/* clang-format off */
#define PART(name) ".incbin \"src/report/page/" name "\"\n"
#define EMBED(symbol, parts)                                         \
    __asm__(".pushsection .rodata\n.globl " #symbol "\n" #symbol ":\n" \
            parts ".byte 0\n.popsection")

EMBED(ms_page_body, PART("page.html"));
EMBED(ms_page_style, PART("page.css"));
EMBED(ms_page_script,
      PART("text.js") PART("canvas.js") PART("capture.js") PART("analysis.js") PART("lanes.js")
      PART("timeline.js") PART("branch.js") PART("flame.js") PART("table.js") PART("columns.js")
      PART("header.js") PART("verdict.js") PART("main.js"));
EMBED(ms_svg_style, PART("svg.css"));
EMBED(ms_svg_script, PART("svg.js"));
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
