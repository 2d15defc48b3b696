/* Writes a heap report as one self-contained page, whose data page/heap.js reads. See heap.h. */
#include "memspy/report/heap.h"
#include "memspy/report/json.h"
#include "memspy/report/markup.h"

static json_t *retainers_json(const struct ms_findings *findings)
{
    const struct ms_heap_snapshot *snapshot = findings->snapshot;
    json_t *array = json_array();
    for (size_t i = 0; i < snapshot->retainers.count; i++) {
        const struct ms_retainer *retainer = &snapshot->retainers.items[i];
        json_array_append_new(
            array, json_pack("[IIIIIIIb]", (json_int_t)retainer->parent,
                             (json_int_t)retainer->chain, (json_int_t)retainer->count,
                             (json_int_t)retainer->bytes, (json_int_t)findings->retainer_changes[i],
                             (json_int_t)findings->count_changes[i], (json_int_t)retainer->native,
                             ms_is_estimate(retainer)));
    }
    return array;
}

static json_t *chains_json(const struct ms_heap_snapshot *snapshot)
{
    json_t *array = json_array();
    for (uint32_t i = 0; i < snapshot->chains.count; i++) {
        const struct ms_chain *chain = &snapshot->chains.items[i];
        json_array_append_new(array, json_pack("[IssIbIb]", (json_int_t)ms_chain_owner(snapshot, i),
                                               chain->step, chain->type, (json_int_t)chain->count,
                                               chain->repeats, (json_int_t)chain->bytes,
                                               chain->is_guessed));
    }
    return array;
}

void ms_write_heap_html(FILE *out, const struct ms_heap_report *report)
{
    const struct ms_findings *findings = report->findings;
    const struct ms_heap_snapshot *snapshot = findings->snapshot;
    json_t *listed = json_array();
    json_t *reasons = json_array();
    ms_vec_each(row, findings->earlier ? &findings->growers : &findings->holders)
        json_array_append_new(listed,
                              json_pack("[II]", (json_int_t)row->retainer, (json_int_t)row->bulk));
    ms_vec_each(row, &findings->suspects)
        json_array_append_new(reasons, ms_json_label(ms_suspect_text(row->suspect)));
    json_t *facts = json_pack(
        "{ss so so so so so so so so}", "whole", MS_WHOLE_TREE_TEXT, "report", ms_heap_json(report),
        "holdings", retainers_json(findings), "chains", chains_json(snapshot), "listed", listed,
        "reasons", reasons, "cost", ms_json_label(ms_heap_cost_text(snapshot)), "fragmentation",
        ms_json_label(ms_fragmentation_text(snapshot)), "comparison",
        ms_json_label(findings->earlier ? ms_heap_comparison_text(findings) : NULL));

    ms_autofree char *title = ms_format("heap of %s", snapshot->command);
    ms_page_begin(out, title, ms_heap_page_body, facts);
    ms_page_end(out, ms_heap_page_script);
}
