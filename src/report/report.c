#include "memspy/report/report.h"

const char *ms_view_name(enum ms_view view)
{
    static const char *const names[] = {[MS_VIEW_TIME] = "time",
                                        [MS_VIEW_HELD] = "held",
                                        [MS_VIEW_ALLOCATED] = "allocated",
                                        [MS_VIEW_PEAK] = "peak"};
    return names[view];
}

const struct ms_tallies *ms_report_tallies(const struct ms_report *report)
{
    return report->view == MS_VIEW_HELD        ? &report->estimate->held
           : report->view == MS_VIEW_ALLOCATED ? &report->estimate->allocated
           : report->view == MS_VIEW_PEAK      ? &report->estimate->peak.raised
                                               : &report->profile->tallies;
}
