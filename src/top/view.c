#include "memspy/top/view.h"

#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/report/table.h"

static void clear_rows(struct ms_top_view *view)
{
    ms_vec_each(row, &view->rows)
        free(row->label);
    view->rows.count = 0;
}

static int by_label(const void *left, const void *right)
{
    const struct ms_top_row *a = left;
    const struct ms_top_row *b = right;
    return strverscmp(a->label, b->label) ?: MS_COMPARE(a->rank.id, b->rank.id);
}

static void add_rows(struct ms_top_view *view, struct ms_rank_query query)
{
    ms_ranking ranking = {0};
    ms_rank(query, &ranking);
    size_t first = view->rows.count;
    bool is_focus = view->place.has_focus && query.relation == MS_EVERYTHING;
    ms_vec_each(rank, &ranking) {
        if (is_focus && rank->id != view->place.focus)
            continue;
        char *label = ms_rank_label(view->profile, query.grouping, rank->id);
        if (view->place.has_focus || strcasestr(label, view->filter))
            ms_vec_push(&view->rows, (struct ms_top_row){NULL, query.relation, *rank, label});
        else
            free(label);
    }
    if (view->sort == MS_TOP_BY_NAME && view->rows.count > first)
        qsort(view->rows.items + first, view->rows.count - first, sizeof(*view->rows.items),
              by_label);
    ms_vec_free(&ranking);
}

static void add_relations(struct ms_top_view *view, struct ms_rank_query query,
                          enum ms_relation relation)
{
    bool callers = relation == MS_CALLERS;
    size_t heading = view->rows.count;
    query.relation = relation;
    query.order = MS_ORDER_TOTAL;
    query.focus = view->place.focus;
    ms_vec_push(&view->rows, (struct ms_top_row){.heading = callers ? "Called by" : "Calls"});
    add_rows(view, query);
    if (view->rows.count == heading + 1)
        view->rows.items[heading].heading = callers ? "Called by nothing" : "Calls nothing";
}

static void keep_owned(const struct ms_top_view *view, const struct ms_tallies *all,
                       struct ms_tallies *ret)
{
    const struct ms_top_place *place = &view->place;
    ms_vec_each(tally, all) {
        if (tally->thread == MS_ANY_THREAD)
            continue;
        uint32_t process = view->profile->threads.items[tally->thread].process;
        if (place->owner == (place->owner_kind == MS_BY_THREAD ? tally->thread : process))
            ms_tallies_add(ret, *tally);
    }
}

static void find_selection(struct ms_top_view *view)
{
    const struct ms_top_place *place = &view->place;
    view->selected = 0;
    for (size_t i = 0; place->follows && i < view->rows.count; i++) {
        const struct ms_top_row *row = &view->rows.items[i];
        if (!row->heading && row->relation == place->selected_relation &&
            row->rank.id == place->selected_id)
            view->selected = i;
    }
}

static const struct ms_tallies *tallies_of(const struct ms_top_view *view)
{
    const struct ms_top_picture *picture = &view->picture;
    if (view->measure == MS_VIEW_TIME)
        return view->recent ? &picture->recent : &picture->since_start;
    return ms_report_tallies(
        &(struct ms_report){.estimate = &picture->estimate, .view = view->measure});
}

void ms_top_view_update(struct ms_top_view *view)
{
    struct ms_tallies owned = {0};
    struct ms_rank_query query = {
        .profile = view->profile,
        .tallies = tallies_of(view),
        .grouping = view->place.grouping,
        .order = view->sort == MS_TOP_BY_OWN ? MS_ORDER_OWN : MS_ORDER_TOTAL,
    };
    if (view->place.has_owner) {
        keep_owned(view, query.tallies, &owned);
        query.tallies = &owned;
    }
    view->whole = query.tallies->weight;
    clear_rows(view);
    add_rows(view, query);
    if (view->place.has_focus && view->rows.count) {
        add_relations(view, query, MS_CALLERS);
        add_relations(view, query, MS_CALLEES);
    }
    ms_tallies_free(&owned);
    find_selection(view);
}

static void follow_selection(struct ms_top_view *view)
{
    const struct ms_top_row *row = &view->rows.items[view->selected];
    view->place.follows = true;
    view->place.selected_relation = row->relation;
    view->place.selected_id = row->rank.id;
}

void ms_top_view_move(struct ms_top_view *view, long rows)
{
    long count = (long)view->rows.count;
    if (!count)
        return;
    long step = rows < 0 ? -1 : 1;
    long at = MS_MAX(MS_MIN((long)view->selected + rows, count - 1), 0);
    /* The first row is never a heading. */
    while (view->rows.items[at].heading) {
        step = at == count - 1 ? -1 : step;
        at += step;
    }
    view->selected = (size_t)at;
    follow_selection(view);
}

void ms_top_view_show(struct ms_top_view *view, enum ms_grouping grouping)
{
    while (view->place.has_focus || (view->place.has_owner && grouping >= MS_BY_THREAD))
        ms_top_view_go_back(view);
    view->place.grouping = grouping;
    view->place.follows = false;
}

void ms_top_view_enter(struct ms_top_view *view)
{
    if (!view->rows.count || (view->place.has_focus && !view->selected))
        return;
    follow_selection(view);
    ms_vec_push(&view->trail, view->place);
    struct ms_top_place *place = &view->place;
    place->follows = false;
    if (place->grouping < MS_BY_THREAD) {
        place->has_focus = true;
        place->focus = place->selected_id;
    } else {
        *place = (struct ms_top_place){
            .has_owner = true, .owner_kind = place->grouping, .owner = place->selected_id};
        view->filter[0] = '\0';
    }
}

bool ms_top_view_go_back(struct ms_top_view *view)
{
    if (!view->trail.count)
        return false;
    view->place = view->trail.items[--view->trail.count];
    return true;
}

void ms_top_view_notify(struct ms_top_view *view, char *text)
{
    free(view->notice);
    view->notice = text;
}

void ms_top_view_free(struct ms_top_view *view)
{
    clear_rows(view);
    ms_vec_free(&view->rows);
    ms_vec_free(&view->trail);
    ms_top_picture_free(&view->picture);
    free(view->notice);
}
