/* What top shows, apart from how it is drawn. */
#pragma once

#include "memspy/report/report.h"

struct ms_top_view {
    struct ms_report report;
    struct ms_figures at_last_refresh;
    struct ms_figures at_refresh_before;
};

/* Starts a new interval for the figures that show the present. */
void ms_top_view_refresh(struct ms_top_view *view);

/* The two lines under the title. The caller frees them. */
char *ms_top_activity_line(const struct ms_top_view *view);
char *ms_top_quality_line(const struct ms_top_view *view);

/* One whole picture, for a pipe. */
void ms_top_print(FILE *out, const struct ms_top_view *view);
