/*
 * Writes speedscope's own format, with a sampled profile for each thread. One of the writers in
 * formats.h. Only the numbers bypass Jansson.
 */
#include "memspy/base/alloc.h"
#include "memspy/base/buffer.h"
#include "memspy/report/formats.h"
#include "memspy/report/json.h"
#include "memspy/report/label.h"
#include "memspy/report/report.h"
#include "memspy/report/tracks.h"

#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

static json_t *frames_json(const struct ms_profile *profile, const struct ms_tracks *tracks)
{
    json_t *frames = json_array();
    ms_vec_each(index, &tracks->functions) {
        const struct ms_frame *frame = &profile->frames.items[*index];
        const char *place = frame->module ?: frame->file;
        json_array_append_new(frames,
                              json_pack("{so so*}", "name", ms_json_shown_text(frame->function),
                                        "file", place ? ms_json_shown_text(place) : NULL));
    }
    return frames;
}

static void write_samples(FILE *out, const struct ms_tracks *tracks, const struct ms_track *track)
{
    ms_buffer text = {0};
    MS_VEC(uint64_t) weights = {0};
    ms_ids frames = {0};
    fputs(",\"samples\":[", out);
    for (size_t i = 0; i < track->samples.count && !ferror(out); i++) {
        const struct ms_timed_sample *sample = &track->samples.items[i];
        if (i && sample->stack == sample[-1].stack) {
            *ms_vec_last(&weights) += sample->weight;
            continue;
        }
        ms_vec_push(&weights, sample->weight);
        ms_stack_frames(&tracks->stacks, sample->stack, &frames);
        text.count = 0;
        ms_buffer_add_text(&text, i ? ",[" : "[");
        ms_vec_each(frame, &frames) {
            ms_buffer_add_decimal(&text, *frame);
            ms_vec_push(&text, frame == ms_vec_last(&frames) ? ']' : ',');
        }
        fwrite(text.items, 1, text.count, out);
    }

    text.count = 0;
    ms_buffer_add_text(&text, "],\"weights\":[");
    ms_vec_each(weight, &weights) {
        ms_buffer_add_text(&text, weight == weights.items ? "" : ",");
        ms_buffer_add_decimal(&text, *weight);
    }
    ms_vec_push(&text, ']');
    fwrite(text.items, 1, text.count, out);
    ms_vec_free(&text);
    ms_vec_free(&weights);
    ms_vec_free(&frames);
}

static json_t *track_name(const struct ms_report *report, const struct ms_track *track)
{
    const struct ms_thread *thread = &report->profile->threads.items[track->thread];
    char *name = ms_thread_text(thread);
    if (report->profile->processes.count == 1)
        return ms_json_label(name);
    ms_autofree char *thread_name = name;
    return ms_json_label(ms_format(
        "process %d, %s", report->profile->processes.items[thread->process].pid, thread_name));
}

void ms_write_speedscope(FILE *out, const struct ms_report *report)
{
    struct ms_tracks tracks = ms_tracks_build(report);
    fputs("{\"$schema\":\"" SCHEMA "\",\"exporter\":\"memspy " MS_VERSION "\",\"name\":", out);
    ms_json_put(out, ms_json_label(ms_profile_title(report->profile)));
    fputs(",\"activeProfileIndex\":0,\"shared\":{\"frames\":", out);
    ms_json_put(out, frames_json(report->profile, &tracks));
    fputs("},\"profiles\":[", out);
    ms_vec_each(track, &tracks.list) {
        fprintf(out,
                "%s\n{\"type\":\"sampled\",\"unit\":\"%s\",\"startValue\":0,"
                "\"endValue\":%ju,\"name\":",
                track == tracks.list.items ? "" : ",",
                report->view == MS_VIEW_TIME ? "nanoseconds" : "bytes", (uintmax_t)track->weight);
        ms_json_put(out, track_name(report, track));
        write_samples(out, &tracks, track);
        fputc('}', out);
    }
    fputs("]}\n", out);
    ms_tracks_free(&tracks);
}
