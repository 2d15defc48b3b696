#include <inttypes.h>
#include <unistd.h>

#include "memspy/base/text.h"
#include "memspy/daemon/health.h"
#include "memspy/report/json.h"
#include "memspy/report/table.h"

static struct ms_push_stats push_stats(const struct ms_daemon *daemon)
{
    return daemon->uploads.pusher ? ms_pusher_stats(daemon->uploads.pusher)
                                  : (struct ms_push_stats){0};
}

static json_t *errors_json(const struct ms_daemon *daemon, const struct ms_push_stats *push)
{
    const struct ms_sampler_events *events = &daemon->session.events;
    uint64_t dropped = ms_dropped_samples(&events->stats);
    uint64_t unread = events->stats.unread_processes;
    json_t *errors = json_array();
    if (daemon->trouble)
        json_array_append_new(errors, ms_json_text(daemon->trouble));
    if (dropped) {
        ms_autofree char *text = ms_format("%ju sample%s dropped; the last: %s", (uintmax_t)dropped,
                                           ms_plural(dropped), events->problem.text);
        json_array_append_new(errors, ms_json_text(text));
    }
    if (unread) {
        ms_autofree char *text =
            ms_format("%ju process%s not read; the last was %s", (uintmax_t)unread,
                      unread == 1 ? "" : "es", events->refusal.text);
        json_array_append_new(errors, ms_json_text(text));
    }
    if (push->is_failing) {
        ms_autofree char *text = ms_format("a push failed: %s", push->problem.text);
        json_array_append_new(errors, ms_json_text(text));
    }
    if (push->dropped) {
        ms_autofree char *text =
            ms_format("%ju profile%s dropped; the last: %s", (uintmax_t)push->dropped,
                      ms_plural(push->dropped), push->drop_reason.text);
        json_array_append_new(errors, ms_json_text(text));
    }
    return errors;
}

static json_t *events_json(const struct ms_daemon *daemon)
{
    json_t *counts = json_object();
    for (enum ms_event_kind kind = 0; kind < MS_EVENT_KIND_COUNT; kind++)
        json_object_set_new(counts, ms_event_kind_name(kind),
                            json_integer((json_int_t)daemon->log.counts[kind]));
    return counts;
}

char *ms_daemon_status(const struct ms_daemon *daemon)
{
    const struct ms_session *session = &daemon->session;
    const struct ms_stats *stats = &session->events.stats;
    struct ms_stats lately = ms_stats_since(*stats, daemon->window_starts[0]);
    const struct ms_caller *holder = ms_server_holder(&daemon->server);
    const struct ms_sampling *sampling = &daemon->settings->session.sampling;
    struct ms_push_stats push = push_stats(daemon);
    json_t *status = json_pack("{si si so ss so sb ss sI}", "pid", getpid(), "target_pid",
                               daemon->watch.target, "dir", ms_json_text(daemon->ring.folder),
                               "state", session->paused ? "aside" : "sampling", "aside_for",
                               holder ? json_integer(holder->pid) : json_null(), "subprocesses",
                               daemon->watch.with_descendants, "mode", ms_mode_name(sampling->mode),
                               "started", (json_int_t)(daemon->started / MS_SECOND));
    json_object_update_new(
        status,
        json_pack("{sf sf sf sf sI sI sI sI sI sI so}", "rate", ms_rate_reached(&lately),
                  "asked_rate", (double)MS_SECOND / (double)sampling->period, "overhead_percent",
                  ms_slowdown_percent(&lately), "max_overhead_percent",
                  sampling->max_overhead * 100, "processes", (json_int_t)session->live.count,
                  "samples", (json_int_t)stats->samples, "dropped_samples",
                  (json_int_t)ms_dropped_samples(stats), "bytes", (json_int_t)daemon->ring.bytes,
                  "dropped_captures", (json_int_t)daemon->dropped_captures, "write_failures",
                  (json_int_t)daemon->write_failures, "errors", errors_json(daemon, &push)));
    json_object_set_new(status, "events", events_json(daemon));
    json_object_set_new(status, "listen", ms_json_text(daemon->routes.address));
    json_object_set_new(status, "push",
                        daemon->uploads.pusher
                            ? json_pack("{so ss sI sI sI sI}", "url",
                                        ms_json_text(daemon->settings->fleet.push.url), "service",
                                        daemon->uploads.service, "sent", (json_int_t)push.sent,
                                        "failures", (json_int_t)push.failures, "dropped",
                                        (json_int_t)push.dropped, "queued", (json_int_t)push.queued)
                            : json_null());
    return ms_json_source(status);
}

static void write_heading(FILE *out, const char *name, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
            ms_ends_with(name, "_total") ? "counter" : "gauge");
}

static void write_metric(FILE *out, const char *name, double value, const char *help)
{
    write_heading(out, name, help);
    fprintf(out, "%s %.15g\n", name, value);
}

static void write_sampling(FILE *out, const struct ms_daemon *daemon)
{
    static const char *const reasons[MS_DROP_REASON_COUNT] = {
        [MS_DROP_TORN] = "torn",
        [MS_DROP_NO_STOP] = "no_stop",
        [MS_DROP_REFUSED] = "refused",
        [MS_DROP_BACKLOG] = "backlog",
    };
    const struct ms_session *session = &daemon->session;
    const struct ms_stats *stats = &session->events.stats;
    struct ms_stats lately = ms_stats_since(*stats, daemon->window_starts[0]);
    write_metric(out, "memspy_sampling", !session->paused,
                 "1, or 0 while it stands aside for another command.");
    write_metric(out, "memspy_processes", (double)session->live.count,
                 "Python processes being sampled.");
    write_metric(out, "memspy_unread_processes_total", (double)stats->unread_processes,
                 "Descendants that could not be read.");
    write_metric(out, "memspy_rate_hertz", ms_rate_reached(&lately),
                 "The rate of the last seconds.");
    write_metric(out, "memspy_overhead_ratio", ms_slowdown_percent(&lately) / 100,
                 "What a running thread lost in the last seconds.");
    write_metric(out, "memspy_pause_seconds_total", ms_seconds(stats->paused),
                 "Time for which threads were paused for samples.");
    write_metric(out, "memspy_samples_total", (double)stats->samples, "Samples taken.");
    write_heading(out, "memspy_dropped_samples_total", "Samples lost, by cause.");
    for (size_t i = 0; i < MS_COUNT(reasons); i++)
        fprintf(out, "memspy_dropped_samples_total{reason=\"%s\"} %" PRIu64 "\n", reasons[i],
                stats->dropped[i]);
    write_heading(out, "memspy_events_total", "Events that the daemon noticed, by kind.");
    for (enum ms_event_kind kind = 0; kind < MS_EVENT_KIND_COUNT; kind++)
        fprintf(out, "memspy_events_total{kind=\"%s\"} %" PRIu64 "\n", ms_event_kind_name(kind),
                daemon->log.counts[kind]);
    write_metric(out, "memspy_ring_bytes", (double)daemon->ring.bytes,
                 "The size of the captures and the saved files that are kept.");
    write_metric(out, "memspy_dropped_captures_total", (double)daemon->dropped_captures,
                 "Captures removed because the disk was full.");
    write_metric(out, "memspy_write_failures_total", (double)daemon->write_failures,
                 "Failures to write a capture.");
}

static void write_network(FILE *out, const struct ms_daemon *daemon)
{
    const uint64_t *counts = ms_listener_counts(daemon->routes.listener);
    struct ms_push_stats push = push_stats(daemon);
    write_heading(out, "memspy_http_requests_total", "Requests answered, by status.");
    for (int status = 0; status < MS_HTTP_STATUS_LIMIT; status++) {
        if (counts[status] || status == 200)
            fprintf(out, "memspy_http_requests_total{code=\"%d\"} %" PRIu64 "\n", status,
                    counts[status]);
    }
    if (!daemon->uploads.pusher)
        return;
    write_metric(out, "memspy_push_sent_total", (double)push.sent,
                 "Profiles that the server took.");
    write_metric(out, "memspy_push_failures_total", (double)push.failures, "Pushes that failed.");
    write_metric(out, "memspy_push_dropped_total", (double)push.dropped,
                 "Profiles that were refused, kept failing, or found no room in the queue.");
    write_metric(out, "memspy_push_queued", (double)push.queued, "Profiles waiting to be pushed.");
    write_metric(out, "memspy_push_last_success_timestamp_seconds", ms_seconds(push.last_success),
                 "When a push last succeeded, or 0.");
}

char *ms_daemon_metrics(const struct ms_daemon *daemon)
{
    struct ms_text_stream stream;
    FILE *out = ms_text_stream_open(&stream);
    struct ms_process self;
    struct ms_error ignored;
    write_heading(out, "memspy_build_info", "1, with the version as a label.");
    fputs("memspy_build_info{version=\"" MS_VERSION "\"} 1\n", out);
    write_sampling(out, daemon);
    write_network(out, daemon);
    write_metric(out, "process_start_time_seconds", ms_seconds(daemon->started),
                 "When the daemon started.");
    write_metric(out, "process_cpu_seconds_total",
                 ms_seconds(ms_clock_read(CLOCK_PROCESS_CPUTIME_ID)), "The daemon's own CPU time.");
    if (ms_process_open(&self, getpid(), &ignored) == 0) {
        write_metric(out, "process_resident_memory_bytes", (double)ms_process_resident(&self).all,
                     "The daemon's own resident size.");
        ms_process_close(&self);
    }
    return ms_text_stream_close(&stream);
}
