#include "memspy/target/page_runs.h"

#include "memspy/base/alloc.h"

void ms_page_runs_add(ms_page_runs *runs, struct ms_page_run run)
{
    struct ms_page_run *last = runs->count ? ms_vec_last(runs) : NULL;
    if (last && last->end == run.start && last->state == run.state)
        last->end = run.end;
    else if (run.start < run.end && run.state != MS_PAGE_ABSENT)
        ms_vec_push(runs, run);
}

void ms_page_runs_subtract(const ms_page_runs *runs, const ms_ranges *holes, ms_page_runs *ret)
{
    size_t next = 0;
    ret->count = 0;
    ms_vec_each(run, runs) {
        struct ms_page_run rest = *run;
        for (; next < holes->count && holes->items[next].start < rest.end; next++) {
            struct ms_range hole = holes->items[next];
            ms_page_runs_add(ret, (struct ms_page_run){.start = rest.start,
                                                       .end = MS_MAX(hole.start, rest.start),
                                                       .state = rest.state});
            rest.start = MS_MIN(MS_MAX(rest.start, hole.end), rest.end);
            if (hole.end > rest.end)
                break;
        }
        ms_page_runs_add(ret, rest);
    }
}

uint64_t ms_page_runs_size(const ms_page_runs *runs, enum ms_page_state state)
{
    uint64_t size = 0;
    ms_vec_each(run, runs)
        size += state == MS_PAGE_ABSENT || run->state == state ? run->end - run->start : 0;
    return size;
}
