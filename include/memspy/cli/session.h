/* A sampler feeding a profile: what dump, top, attach and run have in common. */
#pragma once

#include "memspy/cli/options.h"
#include "memspy/cli/signals.h"
#include "memspy/profile/recorder.h"
#include "memspy/sample/sampler.h"

struct ms_session {
    struct ms_sampler *sampler;
    struct ms_process_facts process;
    struct ms_sampler_news news;
    struct ms_profile profile;
    struct ms_recorder recorder;
    struct ms_debuginfod debuginfod;
    bool gives_way;
    bool wrote_over_screen;             /* with the progress of a lookup */
    struct ms_signal_requests requests; /* the quit request stays set */
    short input_events;                 /* as poll() gives them */
};

/* Does not start sampling yet. Close the session even if this fails. */
int ms_session_open(struct ms_session *session, const struct ms_options *options, pid_t pid,
                    struct ms_error *err);
/* Opens the session and leaves one sample of every thread in its news. */
int ms_session_read_once(struct ms_session *session, const struct ms_options *options, pid_t pid,
                         struct ms_error *err);
/* After that: fails if some thread could not be read. */
int ms_session_check_threads(const struct ms_session *session, struct ms_error *err);
void ms_session_close(struct ms_session *session);

/* Waits for the end, a signal, @input (or -1) or a short while, and collects the news. */
void ms_session_wait(struct ms_session *session, int input);
/* Adds the samples in the news to the profile. */
void ms_session_record(struct ms_session *session);
/* Answers Ctrl-Z: lets go of the target, stops memspy, and takes the target again. */
int ms_session_suspend(struct ms_session *session, struct ms_error *err);
/* Lets go of the target and records what is left. */
void ms_session_stop(struct ms_session *session);
bool ms_session_is_over(const struct ms_session *session);

struct ms_report ms_session_report(const struct ms_session *session);
/* Fails if sampling broke off, or if every sample was lost. */
int ms_session_verdict(const struct ms_session *session, struct ms_error *err);
