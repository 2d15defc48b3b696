/* Writes the answer of `memspy leak` as one page, whose data page/leak.js reads. See leak.h. */
#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/report/leak.h"
#include "memspy/report/markup.h"

/* A cause that the snapshots do not show has no sizes. */
static json_t *row_json(const struct ms_leak_answer *answer, const struct ms_cause *cause,
                        char *text)
{
    size_t count = answer->evidence->series.count;
    json_t *sizes = json_array();
    for (size_t i = 0; cause->growth.sizes[count - 1] > 0 && i < count; i++)
        json_array_append_new(sizes, json_integer((json_int_t)cause->growth.sizes[i]));
    return json_pack("{ss ss? sI so so}", "name", cause->name, "detail", cause->detail, "bytes",
                     (json_int_t)cause->bytes, "sizes", sizes, "text", ms_json_label(text));
}

/* Returns pairs of seconds since the first snapshot, and growth in bytes. */
static json_t *resident_json(const struct ms_leak_evidence *evidence)
{
    const struct ms_size_table *table = &evidence->recorded.size_table;
    json_t *array = json_array();
    for (size_t i = 0; table->histories.count && i < table->histories.items[0].sizes.count; i++) {
        const struct ms_resident_size *sizes = table->histories.items[0].sizes.items;
        double seconds = ms_seconds(sizes[i].date) - ms_seconds(evidence->series.items[0].date);
        json_array_append_new(array, json_pack("[fI]", MS_MAX(seconds, 0),
                                               (json_int_t)(ms_counted_size(&sizes[i]) -
                                                            ms_counted_size(&sizes[0]))));
    }
    return array;
}

void ms_write_leak_html(FILE *out, const struct ms_leak_answer *answer)
{
    const struct ms_snapshot_series *series = &answer->evidence->series;
    json_t *rows = json_array();
    json_t *moments = json_array();
    ms_vec_each(cause, &answer->causes)
        json_array_append_new(rows, row_json(answer, cause, ms_cause_text(cause, 0)));
    ms_vec_each(other, &answer->others)
        json_array_append_new(
            rows,
            row_json(answer, other, ms_format("It %s.", ms_pattern_text(other->growth.pattern))));
    for (size_t i = 0; i < series->count; i++)
        json_array_append_new(moments, json_real(ms_series_seconds(series, i)));
    ms_autofree char *title = ms_format("growth of %s", ms_series_last(series)->command);
    ms_page_begin(out, title, ms_leak_page_body,
                  json_pack("{so so so so so}", "answer", ms_leak_json(answer), "headline",
                            ms_json_label(ms_leak_headline(answer)), "rows", rows, "moments",
                            moments, "resident", resident_json(answer->evidence)));
    ms_page_end(out, ms_leak_page_script);
}
