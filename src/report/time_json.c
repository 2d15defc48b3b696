#include "memspy/report/time_json.h"

#include "memspy/analysis/pauses.h"
#include "memspy/analysis/time_shares.h"
#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/report/diff_text.h"
#include "memspy/report/frame_json.h"

/* Weeks of captures can have millions of pauses. The longest are listed, up to this many frames. */
#define PAUSE_FRAMES_MAX 200000

static json_t *ranking_json(const struct ms_profile *profile, enum ms_grouping grouping)
{
    json_t *rows = json_array();
    ms_ranking ranking = {0};
    ms_rank((struct ms_rank_query){.profile = profile,
                                   .tallies = &profile->tallies,
                                   .grouping = grouping},
            &ranking);
    ms_vec_each(rank, &ranking) {
        json_t *row = ms_place_json(profile, rank->id, grouping == MS_BY_LINE);
        json_object_set_new(row, "own_seconds", json_real(ms_seconds(rank->weights.own)));
        json_object_set_new(row, "total_seconds", json_real(ms_seconds(rank->weights.total)));
        json_array_append_new(rows, row);
    }
    ms_vec_free(&ranking);
    return rows;
}

static json_t *threads_json(const struct ms_profile *profile)
{
    json_t *rows = json_array();
    ms_ranking ranking = {0};
    ms_rank((struct ms_rank_query){.profile = profile,
                                   .tallies = &profile->tallies,
                                   .grouping = MS_BY_THREAD},
            &ranking);
    ms_vec_each(rank, &ranking) {
        const struct ms_thread *thread = &profile->threads.items[rank->id];
        json_array_append_new(rows, json_pack("{si si so sf}", "pid",
                                              profile->processes.items[thread->process].pid, "tid",
                                              thread->tid, "name",
                                              ms_json_text(thread->name ?: thread->kernel_name),
                                              "seconds", ms_seconds(rank->weights.total)));
    }
    ms_vec_free(&ranking);
    return rows;
}

static json_t *pauses_json(const struct ms_profile *profile)
{
    json_t *rows = json_array();
    struct ms_pauses pauses = ms_pauses_find(profile);
    size_t frame_count = 0;
    ms_vec_each(placed, &pauses.each) {
        if (frame_count >= PAUSE_FRAMES_MAX)
            break;
        json_t *frames = ms_stack_json(profile, placed->stack);
        frame_count += json_array_size(frames);
        const struct ms_pause *pause = placed->pause;
        const struct ms_thread *thread = &profile->threads.items[pause->thread];
        json_array_append_new(
            rows, json_pack("{ss si si so sf sb so so so}", "kind", ms_pause_kind_name(pause->kind),
                            "pid", profile->processes.items[thread->process].pid, "tid",
                            thread->tid, "start", ms_moment_json(profile, pause->start), "seconds",
                            ms_seconds(pause->length), "partial", placed->is_partial, "generation",
                            pause->generation < 0 ? json_null() : json_integer(pause->generation),
                            "line", ms_place_json(profile, placed->frame, true), "frames", frames));
    }
    ms_pauses_free(&pauses);
    return rows;
}

static void add_shares(json_t *root, const struct ms_profile *profile)
{
    struct ms_time_shares shares = ms_time_shares_find(profile);
    json_t *lines = json_array();
    json_t *packages = json_array();
    json_t *imports = json_array();
    ms_vec_each(line, &shares.own_lines) {
        json_t *row = ms_place_json(profile, line->frame, true);
        json_object_set_new(row, "seconds", json_real(ms_seconds(line->weight)));
        json_array_append_new(lines, row);
    }
    ms_vec_each(package, &shares.packages)
        json_array_append_new(packages,
                              json_pack("{so ss sf}", "package", ms_json_text(package->name),
                                        "origin", ms_origin_name(package->origin), "seconds",
                                        ms_seconds(package->weights.total)));
    ms_vec_each(module, &shares.imports)
        json_array_append_new(imports,
                              json_pack("{so sf sf}", "module", ms_json_text(module->name),
                                        "own_seconds", ms_seconds(module->weights.own),
                                        "total_seconds", ms_seconds(module->weights.total)));
    json_object_set_new(root, "own_lines", lines);
    json_object_set_new(root, "packages", packages);
    json_object_set_new(root, "imports", imports);
    json_object_set_new(root, "gc_seconds", json_real(ms_seconds(shares.in_gc)));
    ms_time_shares_free(&shares);
}

static json_t *cpu_json(const struct ms_stats *stats)
{
    if (!stats->cpu_time && !stats->throttled_periods)
        return json_null();
    return json_pack("{sf sf sf so sI sI}", "seconds", ms_seconds(stats->cpu_time),
                     "waiting_seconds", ms_seconds(stats->cpu_wait), "unsampled_seconds",
                     ms_seconds(stats->unsampled_cpu), "limit",
                     stats->cpu_limit ? json_real((double)stats->cpu_limit / 1000) : json_null(),
                     "periods", (json_int_t)stats->quota_periods, "throttled_periods",
                     (json_int_t)stats->throttled_periods);
}

static json_t *change_json(struct ms_change change)
{
    return json_pack("{sf sf sb}", "before", change.before, "after", change.after, "noise",
                     change.is_noise);
}

static json_t *diff_json(const struct ms_report *report)
{
    struct ms_comparison comparison = ms_compare(report->profile, report->baseline);
    json_t *functions = json_array();
    ms_vec_each(function, &comparison.functions) {
        json_t *row = ms_place_json(report->profile, function->frame, false);
        json_object_set_new(row, "own", change_json(function->own));
        json_object_set_new(row, "total", change_json(function->total));
        json_array_append_new(functions, row);
    }
    json_t *diff = json_pack(
        "{ss sf sf so so}", "compare", report->baseline->compares_totals ? "total" : "rate",
        "before", comparison.whole.before, "after", comparison.whole.after, "headline",
        ms_json_label(ms_diff_headline(report, &comparison)), "functions", functions);
    ms_vec_free(&comparison.functions);
    return diff;
}

void ms_add_time_json(json_t *root, const struct ms_report *report)
{
    const struct ms_profile *profile = report->profile;
    json_object_set_new(root, "functions", ranking_json(profile, MS_BY_FUNCTION));
    json_object_set_new(root, "lines", ranking_json(profile, MS_BY_LINE));
    json_object_set_new(root, "threads", threads_json(profile));
    json_object_set_new(root, "pauses", pauses_json(profile));
    json_object_set_new(root, "pause_count",
                        json_integer((json_int_t)profile->pause_table.pauses.count));
    add_shares(root, profile);
    json_object_set_new(root, "cpu", cpu_json(&profile->recording.stats));
    if (report->baseline)
        json_object_set_new(root, "diff", diff_json(report));
}
