#include "memspy/memory/free_watch.h"

#include "memspy/alloc/musl_heap.h"
#include "memspy/base/clock.h"
#include "memspy/memory/alloc_record.h"
#include "memspy/memory/code_probes.h"
#include "memspy/memory/objects.h"

/*
 * Limits on logging munmap, for a process that calls it all the time. A watch is given up at its
 * LOGGED_CALLS_AT_FIRST-th call if the budget's loan is above LOAN_AT_FIRST, at any call above
 * LOAN_MAX, and after LOGGED_CALLS_MAX calls once the block has reached MS_PROVEN_AGE. Larger
 * limits cost the target more; with smaller ones, no mapping is watched for long enough to be
 * blamed.
 */
#define LOGGED_CALLS_AT_FIRST 30
#define LOGGED_CALLS_MAX 300
#define LOAN_AT_FIRST (5 * MS_MILLISECOND)
#define LOAN_MAX (60 * MS_MILLISECOND)
/*
 * The age at which a watched block earns its line a line probe. If lower, temporaries take the
 * probes. If higher, watches are displaced before they reach it.
 */
#define LINE_PROBE_AGE (16 * MS_MILLISECOND)
/*
 * How long to wait for realloc to return. If longer, a missed return wastes the slot. If shorter,
 * the watch of a large block is lost during its copy.
 */
#define REALLOC_TIMEOUT MS_SECOND
/*
 * How soon after a larger block is allocated another instruction must free the old one for it to
 * count as replaced, plus the nanoseconds to move each byte. If longer, unrelated blocks pass for
 * one that grows. If shorter, a resize passes for a free.
 */
#define SUCCESSION_TIME (10 * MS_MILLISECOND)
#define SUCCESSION_TIME_PER_BYTE 4

uint64_t ms_free_watch_age(const struct ms_free_watch *watch, uint64_t now)
{
    return now - MS_MIN(now, watch->block.record->time);
}

size_t ms_free_watch_index(const struct ms_free_watches *watches, const struct ms_free_watch *watch)
{
    return (size_t)(watch - watches->all);
}

struct ms_site *ms_free_watch_site(struct ms_free_watches *watches,
                                   const struct ms_free_watch *watch)
{
    return ms_sites_get(watches->sites, watch->locator.site);
}

static struct ms_breakpoint breakpoint_of(const struct ms_libc *libc,
                                          const struct ms_free_watch *watch)
{
    uint64_t address = watch->block.address;
    switch (watch->kind) {
    case MS_FREE_WATCH_CHUNK:
        if (libc->is_musl)
            return (struct ms_breakpoint){.trigger = MS_ON_WRITE,
                                          .address = watch->is_new_mapping ? address : watch->group_link ?: address - sizeof(uint64_t)};
        return (struct ms_breakpoint){.trigger = MS_ON_ACCESS,
                                      .address = ms_chunk_size_word(address)};
    case MS_FREE_WATCH_TYPE:
        return (struct ms_breakpoint){.trigger = MS_ON_WRITE,
                                      .address = address + watch->offset + MS_TYPE_OFFSET};
    default:
        return (struct ms_breakpoint){.trigger = MS_ON_WRITE, .address = address + watch->offset};
    }
}

/* munmap touches nothing in the mapping, so every call of it is logged instead. */
static void set_event(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                      struct ms_free_watch *watch)
{
    struct ms_perf_event *event = &probed->watches[ms_free_watch_index(watches, watch)];
    if (watch->kind != MS_FREE_WATCH_MUNMAP)
        ms_perf_event_set(event, breakpoint_of(&watches->tracked->allocators.libc, watch));
    else if (!ms_perf_event_set_silent(
                 event, watches->tracked->allocators.libc.functions[MS_LIBC_MUNMAP].start))
        watch->is_blind = true;
}

void ms_free_watch_switch_off(struct ms_free_watches *watches, struct ms_free_watch *watch,
                              const struct ms_probed_thread *stopped)
{
    ms_vec_each(each, &watches->tracked->threads) {
        struct ms_perf_event *event =
            &ms_probed_thread_of(*each)->watches[ms_free_watch_index(watches, watch)];
        if (event->is_on && (*each)->is_running && ms_probed_thread_of(*each) != stopped)
            ms_budget_spend(&watches->tracked->budget, watches->tracked->shared->costs.interrupt);
        ms_perf_event_switch(event, false);
    }
    watch->is_spread = false;
}

/* mremap moves a block of musl's without a write to it, but its group's record follows it. */
static void find_group_link(const struct ms_tracked_process *tracked, struct ms_free_watch *watch)
{
    struct ms_range mapping = ms_musl_mapping_of(ms_tracked_reader(tracked), watch->block.address);
    /* Just after mremap, the record has yet to follow. */
    bool is_mapping = watch->block.record->bucket == MS_BUCKET_MAPPED;
    watch->block.address = mapping.start ?: watch->block.address;
    watch->group_link = mapping.start || is_mapping
                            ? ms_musl_group_link(ms_tracked_word(tracked, watch->block.address))
                            : 0;
}

/* ms_free_watches_spread arms the other threads later, if the block lives that long. */
bool ms_free_watch_arm(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                       struct ms_free_watch *watch)
{
    if (watch->kind == MS_FREE_WATCH_CHUNK && watches->tracked->allocators.libc.is_musl &&
        !watch->is_new_mapping)
        find_group_link(watches->tracked, watch);
    ms_free_watch_switch_off(watches, watch, probed);
    set_event(watches, probed, watch);
    return true;
}

static void report_bands(struct ms_free_watches *watches, struct ms_free_watch *watch, uint64_t age)
{
    for (; watch->band < ms_band_of(age); watch->band++)
        ms_memory_events_add(
            &watches->tracked->shared->outbox, watch->block.record,
            (struct ms_block_facts){.change = MS_BLOCK_OUTLIVED, .age = ms_band_end(watch->band)});
}

static void clear_slot(struct ms_free_watches *watches, struct ms_free_watch *watch,
                       const struct ms_probed_thread *stopped)
{
    ms_free_watch_switch_off(watches, watch, stopped);
    ms_alloc_record_release(watch->block.record);
    *watch = (struct ms_free_watch){0};
}

/* The block is polled from now on, with what is needed to tell it from a later one. */
bool ms_free_watch_give_up(struct ms_free_watches *watches, struct ms_free_watch *watch,
                           const struct ms_probed_thread *stopped)
{
    struct ms_block block = watch->block;
    ms_site_note_watch(ms_free_watch_site(watches, watch),
                       watch->band ? ms_band_end(watch->band - 1) : 0, false);
    if (watch->kind == MS_FREE_WATCH_REFCOUNT || watch->kind == MS_FREE_WATCH_TYPE) {
        block.type_word = block.address + watch->offset + MS_TYPE_OFFSET;
        block.type = ms_tracked_word(watches->tracked, block.type_word);
    }
    block.may_move = watch->grows;
    ms_alloc_record_share(block.record);
    ms_vec_push(&watches->tracked->to_poll, block);
    clear_slot(watches, watch, stopped);
    return false;
}

static bool is_in_use(const struct ms_free_watches *watches, struct ms_block block)
{
    return ms_libc_holds(&watches->tracked->allocators.libc, ms_tracked_reader(watches->tracked),
                         block.address, block.size);
}

/*
 * Whether the block that @stopped is freeing has been replaced by its successor. A resize can take
 * any time on a busy machine, but it ends within the instruction that began it.
 */
static bool is_replaced(struct ms_free_watches *watches, const struct ms_free_watch *watch,
                        const struct ms_probed_thread *stopped, uint64_t now)
{
    if (!watch->succession_deadline || !is_in_use(watches, watch->successor))
        return false;
    return now < watch->succession_deadline ||
           (ms_free_watch_site(watches, watch)->last_size == watch->successor.size &&
            ms_is_at_python_place(watches->tracked, &stopped->traced, watch->locator.python_place));
}

bool ms_free_watch_note_free(struct ms_free_watches *watches, struct ms_free_watch *watch,
                             struct ms_probed_thread *stopped)
{
    uint64_t now = ms_now();
    if (stopped && is_replaced(watches, watch, stopped, now)) {
        watch->block.address = watch->successor.address;
        watch->block.size = watch->successor.size;
        watch->succession_deadline = watch->header_writer = 0;
        watch->grows = ms_free_watch_site(watches, watch)->replaces = true;
        return ms_free_watch_arm(watches, stopped, watch);
    }
    if (!ms_runtime_is_ending(ms_tracked_reader(watches->tracked),
                              &watches->tracked->sampled->python.runtime)) {
        uint64_t age = ms_free_watch_age(watch, now);
        report_bands(watches, watch, age);
        ms_memory_events_add(&watches->tracked->shared->outbox, watch->block.record,
                             (struct ms_block_facts){.change = MS_BLOCK_FREED, .age = age});
        ms_site_note_watch(ms_free_watch_site(watches, watch), age, true);
        ms_free_watch_site(watches, watch)->replaces = false;
        if (ms_free_watch_site(watches, watch)->oldest_was_freed)
            ms_code_probes_remove_line(watches->sources, watch->locator.site);
    }
    clear_slot(watches, watch, stopped);
    return false;
}

bool ms_free_watch_offer_successor(struct ms_free_watches *watches, uint64_t site,
                                   struct ms_block block)
{
    for (struct ms_free_watch *watch = watches->all; watch < watches->all + MS_FREE_WATCH_COUNT;
         watch++) {
        if (watch->locator.site != site || block.size <= watch->block.size ||
            watch->block.size != ms_free_watch_site(watches, watch)->last_size)
            continue;
        watch->successor = (struct ms_block){.address = block.address, .size = block.size};
        watch->succession_deadline =
            ms_now() + SUCCESSION_TIME + block.size * SUCCESSION_TIME_PER_BYTE;
        return true;
    }
    return false;
}

bool ms_free_watches_are_fresh(const struct ms_free_watches *watches)
{
    for (size_t i = 0; i < MS_FREE_WATCH_COUNT; i++) {
        if (watches->all[i].block.record && !watches->all[i].is_spread)
            return true;
    }
    return false;
}

void ms_free_watches_join(struct ms_free_watches *watches, struct ms_probed_thread *probed)
{
    for (size_t i = 0; i < MS_FREE_WATCH_COUNT; i++) {
        if (!watches->all[i].is_spread || probed->watches[i].is_on)
            continue;
        set_event(watches, probed, &watches->all[i]);
        ms_budget_spend(&watches->tracked->budget,
                        probed->traced.is_running ? 3 * watches->tracked->shared->costs.interrupt
                                                  : 0);
    }
}

void ms_free_watches_spread(struct ms_free_watches *watches)
{
    if (!ms_free_watches_are_fresh(watches))
        return;
    for (struct ms_free_watch *watch = watches->all; watch < watches->all + MS_FREE_WATCH_COUNT;
         watch++)
        watch->is_spread = watch->block.record && !watch->moving_since;
    ms_vec_each(each, &watches->tracked->threads)
        ms_free_watches_join(watches, ms_probed_thread_of(*each));
}

/* Whether the watch had hits in this thread that led to no stop. One may have been the free. */
static bool has_missed_hits(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                            size_t index)
{
    if (!probed->watches[index].is_on || probed->watches[index].is_silent)
        return false;
    uint64_t hits = ms_perf_event_take_count(&probed->watches[index]).hits;
    const struct ms_costs *costs = &watches->tracked->shared->costs;
    ms_budget_spend(&watches->tracked->budget,
                    hits * costs->hit + (probed->traced.is_running ? costs->interrupt : 0));
    return hits;
}

/* Looks for the block in one thread's log of munmap calls. Returns whether the watch goes on. */
static bool read_log(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                     struct ms_free_watch *watch)
{
    struct ms_perf_event *event = &probed->watches[ms_free_watch_index(watches, watch)];
    uint64_t middle = watch->block.address + watch->block.size / 2;
    uint64_t unmapped[2];
    for (enum ms_log_entry entry;
         event->is_on && event->is_silent && (entry = ms_perf_event_next_call(event, unmapped));) {
        ms_budget_borrow(&watches->tracked->budget, watches->tracked->shared->costs.hit);
        bool is_costly =
            ++watch->hits == LOGGED_CALLS_AT_FIRST && watches->tracked->budget.loan > LOAN_AT_FIRST;
        if (entry == MS_LOG_GAP || is_costly || watches->tracked->budget.loan > LOAN_MAX)
            return ms_free_watch_give_up(watches, watch, NULL);
        if (middle - unmapped[0] < unmapped[1])
            return ms_free_watch_note_free(watches, watch, NULL);
    }
    return true;
}

static bool read_logs(struct ms_free_watches *watches, struct ms_free_watch *watch)
{
    ms_vec_each(each, &watches->tracked->threads) {
        if (!read_log(watches, ms_probed_thread_of(*each), watch))
            return false;
    }
    bool is_costly = watch->hits > LOGGED_CALLS_MAX && watch->band > ms_band_of(MS_PROVEN_AGE - 1);
    return !(watch->is_blind || is_costly) || ms_free_watch_give_up(watches, watch, NULL);
}

void ms_free_watches_leave(struct ms_free_watches *watches, struct ms_probed_thread *probed)
{
    for (size_t i = 0; i < MS_FREE_WATCH_COUNT; i++) {
        if (read_log(watches, probed, &watches->all[i]) && has_missed_hits(watches, probed, i))
            ms_free_watch_give_up(watches, &watches->all[i], NULL);
    }
}

/*
 * Notes the bucket that realloc has moved a young block to. A string is built in steps, and all of
 * them add to the bucket that it ends in.
 */
static void note_final_bucket(struct ms_free_watches *watches, struct ms_free_watch *watch,
                              uint64_t age)
{
    if (watch->kind == MS_FREE_WATCH_CHUNK && watch->block.record->bucket != MS_BUCKET_MAPPED &&
        age <= 2 * LINE_PROBE_AGE) {
        struct ms_site *site = ms_free_watch_site(watches, watch);
        site->final_bucket = MS_BUCKET_FIRST_BIN + ms_chunk_bin(watch->block.size);
        site->final_size = watch->block.size;
    }
}

static void update(struct ms_free_watches *watches, struct ms_free_watch *watch, uint64_t now)
{
    if (watch->kind == MS_FREE_WATCH_MUNMAP && !read_logs(watches, watch))
        return;
    bool has_aged = ms_band_of(ms_free_watch_age(watch, now)) > watch->band;
    bool missed = watch->moving_since && now > watch->moving_since + REALLOC_TIMEOUT;
    if (watch->moving_since && !missed)
        return;
    ms_vec_each(each, &watches->tracked->threads) {
        if (has_aged || !(*each)->is_seized)
            missed |= has_missed_hits(watches, ms_probed_thread_of(*each),
                                      ms_free_watch_index(watches, watch));
    }
    /* An object that was not recognised in time may have died and been used again, unseen. */
    uint64_t type;
    missed |= has_aged && watch->kind == MS_FREE_WATCH_FIRST_WORD &&
              ms_find_gc_object(watches->tracked, watch->block, &type) &&
              ms_is_built_in_type(watches->tracked, type);
    /* mremap takes a mapping away without munmap. */
    struct ms_modules *modules = &watches->tracked->sampled->modules;
    missed |= has_aged && watch->kind == MS_FREE_WATCH_MUNMAP &&
              ms_free_watch_age(watch, now) >= LINE_PROBE_AGE &&
              ms_modules_refresh(modules, false) &&
              !ms_maps_find(&modules->maps, watch->block.address);
    /* A mapped chunk from memalign is freed with no access to the header that is watched. */
    missed |= has_aged && watch->header_writer &&
              !ms_chunk_of(ms_tracked_reader(watches->tracked), watch->block.address).is_mapped;
    /* A type is overwritten only when the block is reused, so check the reference count too. */
    if (has_aged && watch->kind == MS_FREE_WATCH_TYPE &&
        !ms_tracked_word(watches->tracked, watch->block.address + watch->offset)) {
        ms_free_watch_note_free(watches, watch, NULL);
        return;
    }
    if (!missed)
        report_bands(watches, watch, ms_free_watch_age(watch, now));
    if (!missed && has_aged)
        note_final_bucket(watches, watch, ms_free_watch_age(watch, now));
    if (!missed && has_aged &&
        ms_free_watch_age(watch, now) >=
            MS_MAX(LINE_PROBE_AGE, ms_free_watch_site(watches, watch)->proven_age))
        ms_code_probes_add_line(watches->sources, watches->sites, watch->locator);
    /* A large, growing container is watched past its deadline: its next sample may be far off. */
    bool is_rare = watch->grows && watch->kind == MS_FREE_WATCH_CHUNK &&
                   watch->block.record->bucket == MS_BUCKET_MAPPED;
    if (missed || (now >= watch->deadline && !is_rare))
        ms_free_watch_give_up(watches, watch, NULL);
}

void ms_free_watches_update(struct ms_free_watches *watches, uint64_t now)
{
    for (struct ms_free_watch *watch = watches->all; watch < watches->all + MS_FREE_WATCH_COUNT;
         watch++) {
        if (watch->block.record)
            update(watches, watch, now);
    }
}

void ms_free_watches_end(struct ms_free_watches *watches)
{
    for (struct ms_free_watch *watch = watches->all; watch < watches->all + MS_FREE_WATCH_COUNT;
         watch++) {
        if (watch->block.record)
            ms_free_watch_give_up(watches, watch, NULL);
    }
}
