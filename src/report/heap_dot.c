/* Writes the chains of --why as a Graphviz graph, with a box for each link. See heap.h. */
#include <string.h>

#include "memspy/base/text.h"
#include "memspy/report/heap.h"

static void put_quoted(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '&')
            fputs("&amp;", out);
        else
            fprintf(out, "%s%c", strchr("\"\\", *text) ? "\\" : "", *text);
    }
}

static void write_link(FILE *out, const struct ms_heap_snapshot *snapshot, uint32_t number,
                       bool is_goal)
{
    const struct ms_chain *chain = &snapshot->chains.items[number];
    uint32_t owner = ms_chain_owner(snapshot, number);
    fprintf(out, "  n%u [label=\"", number);
    if (chain->count > 1)
        fprintf(out, "%s × ", ms_count_text(chain->count).text);
    put_quoted(out, owner ? chain->type : chain->step);
    fprintf(out, "\", fillcolor=\"%s\"];\n", is_goal ? "#f8b55c" : owner ? "#edf0f8" : "#92bdf5");
    if (!owner)
        return;
    /* An unnamed step only repeats the type, so its edge gets no label. */
    const char *step = chain->step + (ms_starts_with(chain->step, " → ") ? strlen(" → ") : 0);
    fprintf(out, "  n%u -> n%u [label=\"", owner, number);
    put_quoted(out, strcmp(step, chain->type) == 0 ? "" : step);
    bool is_guess = chain->is_guessed && !snapshot->chains.items[owner].is_guessed;
    fprintf(out, "%s%s];\n", chain->repeats ? " (and deeper)" : "",
            is_guess ? " (guessed)\", style=dashed" : "\"");
}

void ms_write_heap_dot(FILE *out, const struct ms_heap_report *report)
{
    const struct ms_heap_snapshot *snapshot = report->findings->snapshot;
    ms_autofree bool *is_written = ms_alloc(snapshot->chains.count * sizeof(bool));
    fputs("digraph why {\n  rankdir=LR;\n  node [shape=box, style=\"rounded,filled\", "
          "fontname=monospace];\n"
          "  edge [fontname=monospace];\n",
          out);
    for (size_t i = 0; i < MS_MIN(report->chains.count, report->rows); i++) {
        for (uint32_t at = report->chains.items[i]; at && !is_written[at];
             at = ms_chain_owner(snapshot, at)) {
            write_link(out, snapshot, at,
                       strcmp(snapshot->chains.items[at].type, report->explained->name) == 0);
            is_written[at] = true;
        }
    }
    fputs("}\n", out);
}
