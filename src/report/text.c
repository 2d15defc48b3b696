#include <inttypes.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/table.h"

void ms_write_text(FILE *out, const struct ms_report *report)
{
    const struct ms_profile *profile = report->profile;
    ms_autofree char *title = ms_table_title(report);
    uint64_t samples = ms_profile_samples(profile, profile->weight);
    fprintf(out, "%s\n%" PRIu64 " sample%s over %s, mode %s\n", title, samples, ms_plural(samples),
            ms_duration_text(report->figures->time).text, ms_mode_name(profile->mode));
    if (!samples)
        return;

    if (profile->threads.count) {
        fputc('\n', out);
        ms_table_print(out, profile, MS_BY_THREAD, report->row_limit);
    }
    fputc('\n', out);
    ms_table_print(out, profile, MS_BY_FUNCTION, report->row_limit);
    fputc('\n', out);
    ms_table_print(out, profile, MS_BY_LINE, report->row_limit / 2);
}
