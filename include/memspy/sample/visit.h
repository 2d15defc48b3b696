/* One tick's work on one process: which threads to leave alone, to read asleep, or to stop. */
#pragma once

#include "memspy/sample/capture.h"
#include "memspy/sample/options.h"
#include "memspy/target/tracer.h"

struct ms_visitor {
    const struct ms_sampling *options;
    struct ms_tracer *tracer;
    struct ms_capture capture;
    ms_samples samples; /* taken since the caller last emptied it */
    struct ms_figures figures;
    struct ms_error error;   /* of the attempt in hand */
    struct ms_error problem; /* the latest reason for a dropped sample */
    size_t pending_stops;
    bool saw_activity;
    /* Called now and then in a long visit, so that no stopped thread waits for its end. */
    void (*take_break)(void *context);
    void *context;
};

/* Samples each thread that the mode asks for. Each sample stands for @weight. */
void ms_visit_subject(struct ms_visitor *visitor, struct ms_subject *subject, uint64_t weight);
/* Deals with a stop that came late or unasked. @thread is NULL if it is no longer watched. */
void ms_visit_stop(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                   const struct ms_stop *stop);
/*
 * Sends what is unsent, and gives up on the stops that @subject still owes, and on holding its
 * threads.
 */
void ms_visit_let_go(struct ms_visitor *visitor, struct ms_subject *subject);
