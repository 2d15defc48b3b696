/*
 * What the user has chosen to see in top, and the rows that follow from it. keys.c changes it, and
 * screen.c draws it.
 */
#pragma once

#include "memspy/report/label.h"
#include "memspy/report/report.h"
#include "memspy/top/history.h"

enum ms_top_sort {
    MS_TOP_BY_OWN,
    MS_TOP_BY_TOTAL,
    MS_TOP_BY_NAME,
    MS_TOP_SORT_COUNT,
};

struct ms_top_row {
    const char *heading; /* for a row that only titles the next ones */
    enum ms_relation relation;
    struct ms_rank rank;
    char *label;
};

/* One level of navigation. Enter pushes one on the view's @trail, and Escape pops it. */
struct ms_top_place {
    enum ms_grouping grouping;
    bool has_focus; /* shows the callers and callees of a function or line */
    uint32_t focus;
    bool has_owner; /* counts only one thread or process */
    enum ms_grouping owner_kind;
    uint32_t owner;
    bool follows; /* the selection stays on its row while the order changes */
    enum ms_relation selected_relation;
    uint32_t selected_id;
};

#define MS_TOP_FILTER_MAX 64

/* To initialize it, zero it and set @profile. */
struct ms_top_view {
    const struct ms_profile *profile;
    struct ms_top_picture picture;
    struct ms_top_place place;
    MS_VEC(struct ms_top_place) trail;
    enum ms_view measure;
    enum ms_top_sort sort;
    bool recent;
    bool paused;
    bool shows_help;
    bool edits_filter;
    char filter[MS_TOP_FILTER_MAX];
    char *notice;       /* a message that is shown until the next key */
    const char *ending; /* why there will be no more samples, or NULL */

    MS_VEC(struct ms_top_row) rows;
    uint64_t whole; /* the weight that counts as 100% */
    size_t selected;
    size_t first_shown;
    size_t page_rows;
};

/* Rebuilds the rows. Call it after changing the picture or a choice. */
void ms_top_view_update(struct ms_top_view *view);
void ms_top_view_move(struct ms_top_view *view, long rows);
void ms_top_view_show(struct ms_top_view *view, enum ms_grouping grouping);
void ms_top_view_enter(struct ms_top_view *view);
/* Returns to the previous place, or returns false if there is none. */
bool ms_top_view_go_back(struct ms_top_view *view);
/* Sets the notice. Takes ownership of @text, which may be NULL. */
void ms_top_view_notify(struct ms_top_view *view, char *text);
void ms_top_view_free(struct ms_top_view *view);
