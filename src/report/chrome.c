/*
 * Writes the Trace Event format of Perfetto and Chrome; one of the writers in formats.h. A function
 * that stays on a thread's stack from sample to sample is one slice. Only the numbers bypass
 * Jansson.
 */
#include "memspy/base/buffer.h"
#include "memspy/base/clock.h"
#include "memspy/base/pool.h"
#include "memspy/report/formats.h"
#include "memspy/report/json.h"
#include "memspy/report/label.h"
#include "memspy/report/report.h"
#include "memspy/report/tracks.h"

#define FLUSH_SIZE ((size_t)1 << 16)

/* A sample, placed so that it overlaps no other. Times are microseconds from the start. */
struct step {
    uint64_t start;
    uint64_t end;
    uint32_t kept;     /* how many frames continue from the previous step */
    size_t next_lower; /* the next step that keeps fewer */
};

struct writer {
    FILE *out;
    const struct ms_profile *profile;
    struct ms_tracks tracks;
    struct ms_pool pool;
    uint32_t *depths;    /* by stack */
    const char **slices; /* by function: its part of an event */
    MS_VEC(struct step) steps;
    ms_buffer text;
};

static uint64_t microseconds(const struct ms_profile *profile, uint64_t date)
{
    return (date - MS_MIN(date, profile->recording.start)) / MS_MICROSECOND;
}

static uint32_t shared_depth(const struct writer *writer, uint32_t a, uint32_t b)
{
    const struct ms_stack_node *nodes = writer->tracks.stacks.nodes.items;
    while (a != b) {
        if (a > b)
            a = nodes[a].caller;
        else
            b = nodes[b].caller;
    }
    return writer->depths[a];
}

static void place_steps(struct writer *writer, const ms_timed_samples *samples)
{
    const struct ms_profile *profile = writer->profile;
    uint64_t period = ms_mean_period(&profile->recording) / MS_MICROSECOND;
    writer->steps.count = 0;
    ms_vec_lengthen(&writer->steps, samples->count + 1);
    struct step *steps = writer->steps.items;
    for (size_t i = 0; i < samples->count; i++) {
        const struct ms_timed_sample *sample = &samples->items[i];
        steps[i].start = microseconds(profile, sample->date);
        if (i) {
            steps[i].start = MS_MAX(steps[i].start, steps[i - 1].start + 1);
            if (steps[i].start < steps[i - 1].end + period) {
                steps[i - 1].end = steps[i].start;
                steps[i].kept = shared_depth(writer, sample[-1].stack, sample->stack);
            }
        }
        steps[i].end = steps[i].start + MS_MAX(sample->weight / MS_MICROSECOND, 1);
    }
    for (size_t i = samples->count; i-- > 0;) {
        size_t next = i + 1;
        while (steps[i].kept && steps[next].kept >= steps[i].kept)
            next = steps[next].next_lower;
        steps[i].next_lower = next;
    }
}

struct slice {
    uint32_t function;
    uint64_t end;
};

static void write_slice(struct writer *writer, const char *opening, uint64_t start,
                        struct slice slice)
{
    ms_buffer *text = &writer->text;
    ms_buffer_add_text(text, opening);
    ms_buffer_add_decimal(text, start);
    ms_buffer_add_text(text, ",\"dur\":");
    ms_buffer_add_decimal(text, slice.end - start);
    ms_buffer_add_text(text, writer->slices[slice.function]);
}

static void flush(struct writer *writer)
{
    if (writer->text.count)
        fwrite(writer->text.items, 1, writer->text.count, writer->out);
    writer->text.count = 0;
}

/* Callers are written before their callees, which is how viewers nest slices of equal length. */
static void write_track(struct writer *writer, const struct ms_track *track, pid_t pid, pid_t tid)
{
    const struct ms_stack_node *nodes = writer->tracks.stacks.nodes.items;
    ms_autofree char *opening =
        ms_format(",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%d,\"ts\":", pid, tid);
    MS_VEC(struct slice) begun = {0};
    place_steps(writer, &track->samples);
    const struct step *steps = writer->steps.items;
    for (size_t i = 0; i < track->samples.count && !ferror(writer->out); i++) {
        size_t ending = i + 1;
        for (uint32_t stack = track->samples.items[i].stack; writer->depths[stack] > steps[i].kept;
             stack = nodes[stack].caller) {
            while (steps[ending].kept >= writer->depths[stack])
                ending = steps[ending].next_lower;
            ms_vec_push(&begun, (struct slice){nodes[stack].frame, steps[ending - 1].end});
        }
        while (begun.count) {
            write_slice(writer, opening, steps[i].start, begun.items[--begun.count]);
            if (writer->text.count >= FLUSH_SIZE)
                flush(writer);
        }
    }
    flush(writer);
    ms_vec_free(&begun);
}

static void write_event(FILE *out, json_t *event)
{
    fputs(",\n", out);
    ms_json_put(out, event);
}

static void prepare(struct writer *writer)
{
    const struct ms_tracks *tracks = &writer->tracks;
    writer->depths = ms_pool_take(&writer->pool, tracks->stacks.nodes.count * sizeof(uint32_t));
    for (size_t i = 1; i < tracks->stacks.nodes.count; i++)
        writer->depths[i] = writer->depths[tracks->stacks.nodes.items[i].caller] + 1;

    writer->slices = ms_pool_take(&writer->pool, tracks->functions.count * sizeof(char *));
    for (size_t i = 0; i < tracks->functions.count; i++) {
        const struct ms_frame *frame = &writer->profile->frames.items[tracks->functions.items[i]];
        ms_autofree char *name = ms_json_source(ms_json_label(ms_short_label(frame, false)));
        writer->slices[i] =
            ms_pool_keep(&writer->pool, ms_format(",\"cat\":\"%s\",\"name\":%s}",
                                                  ms_origin_name(ms_frame_origin(frame)), name));
    }
}

static void write_processes(FILE *out, const struct ms_profile *profile, bool with_sizes)
{
    ms_vec_each(process, &profile->processes) {
        fputs(process == profile->processes.items ? "\n" : ",\n", out);
        ms_json_put(out,
                    json_pack("{ss ss si s{so}}", "ph", "M", "name", "process_name", "pid",
                              process->pid, "args", "name", ms_json_shown_text(process->command)));
    }
    if (!with_sizes)
        return;
    ms_vec_each(size, &profile->timeline.sizes)
        fprintf(out,
                ",\n{\"ph\":\"C\",\"name\":\"resident\",\"pid\":%d,\"ts\":%ju,"
                "\"args\":{\"bytes\":%ju}}",
                profile->processes.items[size->process].pid,
                (uintmax_t)microseconds(profile, size->date), (uintmax_t)size->bytes);
}

void ms_write_chrome(FILE *out, const struct ms_report *report)
{
    const struct ms_profile *profile = report->profile;
    struct writer writer = {.out = out, .profile = profile, .tracks = ms_tracks_build(report)};
    prepare(&writer);
    fputs("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[", out);
    write_processes(out, profile, report->view == MS_VIEW_TIME);
    ms_vec_each(track, &writer.tracks.list) {
        const struct ms_thread *thread = &profile->threads.items[track->thread];
        pid_t pid = profile->processes.items[thread->process].pid;
        write_event(out, json_pack("{ss ss si si s{so}}", "ph", "M", "name", "thread_name", "pid",
                                   pid, "tid", thread->tid, "args", "name",
                                   ms_json_shown_text(thread->name ?: thread->kernel_name)));
        write_track(&writer, track, pid, thread->tid);
    }
    fputs("\n]}\n", out);
    ms_tracks_free(&writer.tracks);
    ms_pool_free(&writer.pool);
    ms_vec_free(&writer.steps);
    ms_vec_free(&writer.text);
}
