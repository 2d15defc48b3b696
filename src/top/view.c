#include "memspy/top/view.h"

#include <inttypes.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"
#include "memspy/report/summary.h"
#include "memspy/report/table.h"

#define BATCH_ROWS 30

void ms_top_view_refresh(struct ms_top_view *view)
{
    if (view->report.figures->ticks == view->at_last_refresh.ticks)
        return;
    view->at_refresh_before = view->at_last_refresh;
    view->at_last_refresh = *view->report.figures;
}

char *ms_top_activity_line(const struct ms_top_view *view)
{
    const struct ms_figures *now = &view->at_last_refresh;
    const struct ms_figures *then = &view->at_refresh_before;
    uint64_t ticks = now->ticks - then->ticks;
    ms_autofree char *gil = now->without_gil
                                ? ms_strdup("GIL off")
                                : ms_format("GIL %.0f%% (overall %.0f%%)",
                                            ms_percent(now->gil_ticks - then->gil_ticks, ticks),
                                            ms_percent(now->gil_ticks, now->ticks));
    return ms_format("Active %.0f%% (overall %.0f%%)   %s   Threads %" PRIu64,
                     ms_percent(now->active_ticks - then->active_ticks, ticks),
                     ms_percent(now->active_ticks, now->ticks), gil, now->threads);
}

char *ms_top_quality_line(const struct ms_top_view *view)
{
    const struct ms_profile *profile = view->report.profile;
    const struct ms_figures *figures = view->report.figures;
    uint64_t samples = ms_profile_samples(profile, profile->weight);
    return ms_format(
        "%" PRIu64 " sample%s, mode %s, %.0f Hz, %" PRIu64 " dropped, target paused %.2f%%",
        samples, ms_plural(samples), ms_mode_name(profile->mode), ms_rate_reached(figures),
        ms_dropped_samples(figures), ms_percent(figures->paused, figures->time));
}

void ms_top_print(FILE *out, const struct ms_top_view *view)
{
    const struct ms_profile *profile = view->report.profile;
    ms_autofree char *title = ms_table_title(&view->report);
    ms_autofree char *activity = ms_top_activity_line(view);
    ms_autofree char *quality = ms_top_quality_line(view);
    fprintf(out, "%s\n%s\n%s\n\n", title, activity, quality);
    if (profile->threads.count) {
        ms_table_print(out, profile, MS_BY_THREAD, BATCH_ROWS);
        fputc('\n', out);
    }
    ms_table_print(out, profile, MS_BY_FUNCTION, BATCH_ROWS);
    if (!profile->weight)
        fprintf(out, "No samples: %s\n", ms_explain_empty(&view->report));
    fputc('\n', out);
}
