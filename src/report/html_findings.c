#include "memspy/report/html_findings.h"

#include "memspy/analysis/blame.h"
#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/diff_text.h"
#include "memspy/report/events.h"
#include "memspy/report/frame_json.h"
#include "memspy/report/label.h"
#include "memspy/report/table.h"
#include "memspy/report/time_findings.h"

#define EVENTS_SHOWN 12
#define PAUSES_SHOWN 5
#define LINES_SHOWN 3
#define PACKAGES_SHOWN 6
/* A line with less than this percentage of the time is no finding. */
#define LINE_PERCENT_MIN 5
/* A program that ran for less than this percentage of a recording is of interest for its waits. */
#define RUNNING_PERCENT_MIN 1

enum ms_mode ms_opening_mode(const struct ms_report *report)
{
    const struct ms_profile *profile = report->profile;
    if (profile->recording.mode != MS_MODE_WALL || report->has_chosen_mode || report->baseline)
        return profile->recording.mode;
    uint64_t cpu_time = 0;
    ms_vec_each(thread, &profile->threads)
        cpu_time += thread->cpu_time;
    bool has_run = cpu_time >= MS_SECOND ||
                   ms_percent(cpu_time, profile->recording.stats.time) >= RUNNING_PERCENT_MIN;
    return has_run ? MS_MODE_CPU : MS_MODE_WALL;
}

/* Adds a finding that leads to @frame, or nowhere for MS_NO_FRAME. Frees @text. */
static json_t *add_finding(json_t *findings, char *text, uint32_t frame)
{
    json_t *finding = json_pack("{so si}", "text", ms_json_label(text), "frame", (int)frame);
    json_array_append_new(findings, finding);
    return finding;
}

/* Returns the index of the thread that @event is about, or -1. */
static int thread_of(const struct ms_profile *profile, const struct ms_event *event)
{
    ms_vec_each(thread, &profile->threads) {
        if (event->tid && thread->tid == event->tid && thread->process == event->process)
            return (int)(thread - profile->threads.items);
    }
    return -1;
}

static void add_events(json_t *findings, const struct ms_report *report)
{
    const struct ms_profile *profile = report->profile;
    ms_told_events events = ms_events_list(report);
    size_t count = events.count;
    ms_events_choose(&events, EVENTS_SHOWN);
    ms_vec_each(told, &events) {
        const struct ms_event *event = &told->event;
        ms_autofree char *title = ms_event_title(event);
        ms_autofree char *file = ms_event_file_text(event);
        bool has_stack = event->stack != MS_EMPTY_STACK;
        json_t *finding =
            add_finding(findings,
                        ms_format("%s, %s: %s%s%s", ms_date_text(event->date, MS_DATE_FORMAT).text,
                                  title, told->text, file ? " " : "", file ?: ""),
                        has_stack ? ms_line_to_blame(profile, event->stack) : MS_NO_FRAME);
        if (has_stack && thread_of(profile, event) >= 0)
            json_object_set_new(finding, "pause",
                                json_pack("{so sf si si}", "start",
                                          ms_moment_json(profile, event->date), "length",
                                          ms_seconds(event->length), "thread",
                                          thread_of(profile, event), "stack", (int)event->stack));
    }
    if (count > events.count)
        add_finding(findings,
                    ms_format("%zu earlier events are on the timeline.", count - events.count),
                    MS_NO_FRAME);
    ms_told_events_free(&events);
}

static void add_pauses(json_t *findings, const struct ms_profile *profile)
{
    struct ms_pauses pauses = ms_pauses_find(profile);
    for (size_t i = 0; i < MS_MIN(pauses.groups.count, PAUSES_SHOWN); i++) {
        const struct ms_pause_group *group = &pauses.groups.items[i];
        const struct ms_pause *pause = group->longest.pause;
        json_object_set_new(
            add_finding(findings, ms_pause_group_text(profile, group), group->longest.frame),
            "pause",
            json_pack("{so sf si si}", "start", ms_moment_json(profile, pause->start), "length",
                      ms_seconds(pause->length), "thread", (int)pause->thread, "stack",
                      (int)group->longest.stack));
    }
    ms_pauses_free(&pauses);
}

static void add_shares(json_t *findings, const struct ms_profile *profile)
{
    struct ms_time_shares shares = ms_time_shares_find(profile);
    add_finding(findings, ms_time_warnings(profile, &shares), MS_NO_FRAME);
    for (size_t i = 0; i < MS_MIN(shares.own_lines.count, LINES_SHOWN); i++) {
        struct ms_line_weight line = shares.own_lines.items[i];
        double percent = ms_percent(line.weight, profile->tallies.weight);
        ms_autofree char *label = ms_short_label(&profile->frames.items[line.frame], true);
        if (percent >= LINE_PERCENT_MIN)
            add_finding(findings,
                        ms_format("%s took %s, %.0f%% of the %s, with the libraries that it calls.",
                                  label, ms_duration_text(line.weight).text, percent,
                                  ms_mode_time_name(profile->recording.mode)),
                        line.frame);
    }
    add_finding(findings, ms_packages_text(profile, &shares, PACKAGES_SHOWN), MS_NO_FRAME);
    ms_time_shares_free(&shares);
}

static void add_comparison(json_t *findings, const struct ms_report *report)
{
    struct ms_comparison comparison = ms_compare(report->profile, report->baseline);
    add_finding(findings, ms_diff_headline(report, &comparison), comparison.lead_frame);
    add_finding(findings, ms_diff_totals(report, &comparison), MS_NO_FRAME);
    ms_vec_free(&comparison.functions);
}

json_t *ms_findings_json(const struct ms_report *report)
{
    json_t *findings = json_array();
    if (report->baseline) {
        add_comparison(findings, report);
        return findings;
    }
    /* This copy shares all but its tallies. */
    struct ms_profile opening = *report->profile;
    opening.recording.mode = ms_opening_mode(report);
    opening.tallies = (struct ms_tallies){0};
    ms_vec_each(sample, &opening.timeline.samples)
        ms_tallies_add(&opening.tallies,
                       (struct ms_tally){.thread = MS_ANY_THREAD,
                                         .stack = sample->stack,
                                         .weight = ms_weight_in(opening.recording.mode, sample)});
    add_events(findings, report);
    add_pauses(findings, &opening);
    add_shares(findings, &opening);
    ms_tallies_free(&opening.tallies);
    return findings;
}
