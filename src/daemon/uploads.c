#include <string.h>

#include "memspy/base/messages.h"
#include "memspy/base/text.h"
#include "memspy/daemon/uploads.h"

/*
 * The least time before another failure is logged, so that a flaky server does not flood the log.
 */
#define REPEAT_INTERVAL (60 * MS_SECOND)
/* Intervals are begun this far ahead, since symbolizing can hold up the main loop. */
#define BEGIN_AHEAD (2 * MS_SECOND)

/*
 * Returns the default service name, which the caller frees: the script or the module that the
 * command runs, such as "gunicorn" or "app".
 */
static char *default_service(const struct ms_session *session)
{
    const struct ms_process_label *process = ms_sampler_first_process(session->sampler);
    ms_autofree char *command = ms_strdup(process ? process->command : "");
    char *rest = command;
    for (char *word; (word = strsep(&rest, " ")) && strcmp(word, "-c") != 0;) {
        char *name = (char *)ms_basename(word);
        if (strcmp(word, "-X") == 0 || strcmp(word, "-W") == 0)
            strsep(&rest, " ");
        if (*word == '-' || ms_starts_with(name, "python"))
            continue;
        name[strcspn(name, ":")] = '\0';
        if (ms_ends_with(name, ".py"))
            name[strlen(name) - strlen(".py")] = '\0';
        if (*name)
            return ms_service_name_from(name);
    }
    return ms_strdup("python");
}

int ms_uploads_open(struct ms_uploads *uploads, struct ms_error *err)
{
    struct ms_ingest_options options = uploads->options->push;
    struct ms_ingest *ingest;
    if (!options.url)
        return 0;
    options.service = uploads->service =
        options.service ? ms_strdup(options.service) : default_service(uploads->feed->session);
    if (ms_ingest_open(&options, &ingest, err) < 0)
        return -1;
    if (ms_ingest_exposes_secret(ingest))
        ms_say(
            "The credential for --push will cross the network unencrypted; https:// avoids that.");
    return ms_pusher_start(ingest, &uploads->pusher, err);
}

static void queue(struct ms_uploads *uploads, const struct ms_recording *recording,
                  const ms_buffer *pprof)
{
    uint64_t reached = uploads->feed->session->profile.recording.end;
    if (pprof->count)
        ms_pusher_add(uploads->pusher, (struct ms_upload){.from = recording->start,
                                                          .until = MS_MIN(recording->end, reached),
                                                          .pprof = {pprof->items, pprof->count}});
}

static void send_oldest(struct ms_uploads *uploads, bool with_memory)
{
    struct ms_interval_profile *oldest = uploads->intervals.items[0];
    const struct ms_recording *recording = &oldest->profile.recording;
    ms_buffer pprof = {0};
    if (oldest->profile.tallies.weight) {
        ms_feed_write_time(uploads->feed, oldest, &pprof);
        queue(uploads, recording, &pprof);
    }
    if (with_memory && uploads->feed->memory && recording->stats.time) {
        ms_feed_write_new_memory(uploads->feed, oldest, &pprof);
        queue(uploads, recording, &pprof);
    }
    ms_vec_free(&pprof);
    ms_feed_drop(uploads->feed, oldest);
    ms_vec_remove_first(&uploads->intervals);
}

static bool is_too_soon_after(uint64_t said_at)
{
    return said_at && ms_now() - said_at < REPEAT_INTERVAL;
}

static struct ms_date_text date_now(void)
{
    return ms_date_text(ms_clock_read(CLOCK_REALTIME), MS_DATE_FORMAT);
}

/* Logs when pushes start to fail, and when they work again. */
static void log_changes(struct ms_uploads *uploads, const struct ms_push_stats *stats)
{
    if (stats->is_failing == uploads->was_failing ||
        (stats->is_failing && is_too_soon_after(uploads->said_at)))
        return;
    uploads->was_failing = stats->is_failing;
    uploads->said_at = ms_now();
    struct ms_date_text date = date_now();
    if (stats->is_failing)
        ms_say("%s: a push failed: %s", date.text, stats->problem.text);
    else
        ms_say("%s: pushing works again.", date.text);
}

static void log_drops(struct ms_uploads *uploads, const struct ms_push_stats *stats)
{
    uint64_t count = stats->dropped - uploads->drops_said;
    if (!count)
        return;
    uploads->drops_said = stats->dropped;
    uploads->drops_said_at = ms_now();
    struct ms_date_text date = date_now();
    ms_say("%s: %ju profile%s dropped; the last: %s", date.text, (uintmax_t)count, ms_plural(count),
           stats->drop_reason.text);
}

void ms_uploads_work(struct ms_uploads *uploads)
{
    uint64_t reached = ms_session_date(uploads->feed->session, ms_now());
    if (!uploads->pusher)
        return;
    while (uploads->intervals.count && ms_feed_has_all(uploads->feed, uploads->intervals.items[0]))
        send_oldest(uploads, true);
    uint64_t start = uploads->intervals.count
                         ? (*ms_vec_last(&uploads->intervals))->profile.recording.end
                         : uploads->feed->session->profile.recording.end;
    if (start < reached + BEGIN_AHEAD) {
        uint64_t length = uploads->options->push_interval;
        ms_vec_push(&uploads->intervals,
                    ms_feed_begin(uploads->feed, start + length < reached ? 0 : start, length));
    }
    struct ms_push_stats stats = ms_pusher_stats(uploads->pusher);
    log_changes(uploads, &stats);
    if (!is_too_soon_after(uploads->drops_said_at))
        log_drops(uploads, &stats);
}

void ms_uploads_close(struct ms_uploads *uploads)
{
    while (uploads->intervals.count)
        send_oldest(uploads, !uploads->feed->session->events.targets_ended);
    struct ms_push_stats last =
        uploads->pusher ? ms_pusher_finish(ms_steal(uploads->pusher)) : (struct ms_push_stats){0};
    log_drops(uploads, &last);
    if (last.queued)
        ms_say("%ju profile%s could not be pushed%s%s", (uintmax_t)last.queued,
               ms_plural(last.queued), last.is_failing ? ": " : " in time.",
               last.is_failing ? last.problem.text : "");
    ms_vec_free(&uploads->intervals);
    free(ms_steal(uploads->service));
}
