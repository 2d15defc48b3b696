#include "memspy/memory/vigil.h"

#include "memspy/alloc/malloc_heap.h"
#include "memspy/base/clock.h"
#include "memspy/memory/gates.h"
#include "memspy/memory/objects.h"

/* Where munmap is called all the time, a log is kept only now and then, and only for a proof. */
#define LOGGED_CALLS_AT_FIRST 30
#define LOGGED_CALLS_MAX 300
#define LOAN_AT_FIRST (5 * MS_MILLISECOND)
#define LOAN_MAX (60 * MS_MILLISECOND)
#define PIN_AGE (16 * MS_MILLISECOND)
#define MOVE_PATIENCE MS_SECOND
#define SUCCESSION_TIME (10 * MS_MILLISECOND)
/* Nanoseconds to move a byte into the larger block, as a dict does. */
#define SUCCESSION_TIME_PER_BYTE 4

uint64_t ms_vigil_age(const struct ms_vigil *vigil, uint64_t now)
{
    return now - MS_MIN(now, vigil->block.birth->time);
}

size_t ms_vigil_index(const struct ms_vigils *vigils, const struct ms_vigil *vigil)
{
    return (size_t)(vigil - vigils->all);
}

struct ms_site *ms_vigil_site(struct ms_vigils *vigils, const struct ms_vigil *vigil)
{
    return ms_sites_get(vigils->sites, vigil->lead.site);
}

static struct ms_breakpoint breakpoint_of(const struct ms_vigil *vigil)
{
    uint64_t address = vigil->block.address;
    switch (vigil->kind) {
    case MS_VIGIL_CHUNK:
        return (struct ms_breakpoint){MS_ON_ACCESS, ms_chunk_size_word(address)};
    case MS_VIGIL_TYPE:
        return (struct ms_breakpoint){MS_ON_WRITE, address + vigil->offset + MS_TYPE_OFFSET};
    default:
        return (struct ms_breakpoint){MS_ON_WRITE, address + vigil->offset};
    }
}

/* munmap touches nothing in the mapping, so every call of it is logged instead. */
static void set_event(struct ms_vigils *vigils, struct ms_probed_thread *probed,
                      struct ms_vigil *vigil)
{
    struct ms_perf_event *event = &probed->vigils[ms_vigil_index(vigils, vigil)];
    if (vigil->kind != MS_VIGIL_MUNMAP)
        ms_perf_event_set(event, breakpoint_of(vigil));
    else if (!ms_perf_event_set_silent(event,
                                       vigils->hunt->survey.libc.functions[MS_LIBC_MUNMAP].start))
        vigil->is_blind = true;
}

void ms_vigil_switch_off(struct ms_vigils *vigils, struct ms_vigil *vigil,
                         const struct ms_probed_thread *stopped)
{
    ms_vec_each(each, &vigils->hunt->rigs) {
        struct ms_perf_event *event =
            &ms_probed_thread_of(*each)->vigils[ms_vigil_index(vigils, vigil)];
        if (event->is_on && (*each)->is_running && ms_probed_thread_of(*each) != stopped)
            ms_budget_spend(&vigils->hunt->budget, vigils->hunt->kit->costs.interrupt);
        ms_perf_event_switch(event, false);
    }
    vigil->is_spread = false;
}

/* The other threads follow once this one runs again, if the block lives that long. */
bool ms_vigil_watch_in(struct ms_vigils *vigils, struct ms_probed_thread *probed,
                       struct ms_vigil *vigil)
{
    ms_vigil_switch_off(vigils, vigil, probed);
    set_event(vigils, probed, vigil);
    return true;
}

static void report_bands(struct ms_vigils *vigils, struct ms_vigil *vigil, uint64_t age)
{
    for (; vigil->band < ms_band_of(age); vigil->band++)
        ms_memory_news_add(
            &vigils->hunt->kit->outbox, vigil->block.birth,
            (struct ms_block_facts){.change = MS_BLOCK_OUTLIVED, .age = ms_band_end(vigil->band)});
}

static void vacate(struct ms_vigils *vigils, struct ms_vigil *vigil,
                   const struct ms_probed_thread *stopped)
{
    ms_vigil_switch_off(vigils, vigil, stopped);
    ms_birth_release(vigil->block.birth);
    *vigil = (struct ms_vigil){0};
}

/* The block goes to the roster, with what is needed to tell it from a later one. */
bool ms_vigil_give_up(struct ms_vigils *vigils, struct ms_vigil *vigil,
                      const struct ms_probed_thread *stopped)
{
    struct ms_block block = vigil->block;
    ms_site_note_watch(ms_vigil_site(vigils, vigil), vigil->band ? ms_band_end(vigil->band - 1) : 0,
                       false);
    if (vigil->kind == MS_VIGIL_REFCOUNT || vigil->kind == MS_VIGIL_TYPE) {
        block.type_word = block.address + vigil->offset + MS_TYPE_OFFSET;
        block.type = ms_hunt_word(vigils->hunt, block.type_word);
    }
    block.may_move = vigil->grows;
    ms_birth_share(block.birth);
    ms_vec_push(&vigils->hunt->for_roster, block);
    vacate(vigils, vigil, stopped);
    return false;
}

static bool is_in_use(const struct ms_vigils *vigils, struct ms_block block)
{
    struct ms_chunk chunk = ms_chunk_of(ms_hunt_reader(vigils->hunt), block.address);
    return chunk.size == block.size &&
           (chunk.is_mapped ||
            ms_chunk_is_in_use(ms_hunt_reader(vigils->hunt), block.address, chunk.size));
}

bool ms_vigil_note_free(struct ms_vigils *vigils, struct ms_vigil *vigil,
                        struct ms_probed_thread *stopped)
{
    uint64_t now = ms_now();
    if (stopped && now < vigil->succession_deadline && is_in_use(vigils, vigil->successor)) {
        vigil->block.address = vigil->successor.address;
        vigil->block.size = vigil->successor.size;
        vigil->succession_deadline = 0;
        vigil->grows = ms_vigil_site(vigils, vigil)->replaces = true;
        return ms_vigil_watch_in(vigils, stopped, vigil);
    }
    if (!ms_runtime_is_ending(ms_hunt_reader(vigils->hunt),
                              &vigils->hunt->sampled->python.runtime)) {
        uint64_t age = ms_vigil_age(vigil, now);
        report_bands(vigils, vigil, age);
        ms_memory_news_add(&vigils->hunt->kit->outbox, vigil->block.birth,
                           (struct ms_block_facts){.change = MS_BLOCK_FREED, .age = age});
        ms_site_note_watch(ms_vigil_site(vigils, vigil), age, true);
        ms_vigil_site(vigils, vigil)->replaces = false;
        if (ms_vigil_site(vigils, vigil)->is_mortal)
            ms_gates_unpin(vigils->streams, vigil->lead.site);
    }
    vacate(vigils, vigil, stopped);
    return false;
}

bool ms_vigil_offer_successor(struct ms_vigils *vigils, uint64_t site, struct ms_block block)
{
    for (struct ms_vigil *vigil = vigils->all; vigil < vigils->all + MS_VIGIL_COUNT; vigil++) {
        if (vigil->lead.site != site || block.size <= vigil->block.size ||
            vigil->block.size != ms_vigil_site(vigils, vigil)->last_size)
            continue;
        vigil->successor = (struct ms_block){.address = block.address, .size = block.size};
        vigil->succession_deadline =
            ms_now() + SUCCESSION_TIME + block.size * SUCCESSION_TIME_PER_BYTE;
        return true;
    }
    return false;
}

bool ms_vigils_are_fresh(const struct ms_vigils *vigils)
{
    for (size_t i = 0; i < MS_VIGIL_COUNT; i++) {
        if (vigils->all[i].block.birth && !vigils->all[i].is_spread)
            return true;
    }
    return false;
}

void ms_vigils_join(struct ms_vigils *vigils, struct ms_probed_thread *probed)
{
    for (size_t i = 0; i < MS_VIGIL_COUNT; i++) {
        if (!vigils->all[i].is_spread || probed->vigils[i].is_on)
            continue;
        set_event(vigils, probed, &vigils->all[i]);
        ms_budget_spend(&vigils->hunt->budget,
                        probed->traced.is_running ? 3 * vigils->hunt->kit->costs.interrupt : 0);
    }
}

void ms_vigils_spread(struct ms_vigils *vigils)
{
    if (!ms_vigils_are_fresh(vigils))
        return;
    for (struct ms_vigil *vigil = vigils->all; vigil < vigils->all + MS_VIGIL_COUNT; vigil++)
        vigil->is_spread = vigil->block.birth && !vigil->moving_since;
    ms_vec_each(each, &vigils->hunt->rigs)
        ms_vigils_join(vigils, ms_probed_thread_of(*each));
}

/* A hit that led to no stop may have been the block's end. */
static bool missed_in(struct ms_vigils *vigils, struct ms_probed_thread *probed, size_t index)
{
    if (!probed->vigils[index].is_on || probed->vigils[index].is_silent)
        return false;
    uint64_t hits = ms_perf_event_take_count(&probed->vigils[index]).hits;
    const struct ms_costs *costs = &vigils->hunt->kit->costs;
    ms_budget_spend(&vigils->hunt->budget,
                    hits * costs->hit + (probed->traced.is_running ? costs->interrupt : 0));
    return hits;
}

/* False if that has ended the vigil. */
static bool read_log(struct ms_vigils *vigils, struct ms_probed_thread *probed,
                     struct ms_vigil *vigil)
{
    struct ms_perf_event *event = &probed->vigils[ms_vigil_index(vigils, vigil)];
    uint64_t middle = vigil->block.address + vigil->block.size / 2;
    uint64_t unmapped[2];
    for (enum ms_log_entry entry;
         event->is_on && event->is_silent && (entry = ms_perf_event_next_call(event, unmapped));) {
        ms_budget_borrow(&vigils->hunt->budget, vigils->hunt->kit->costs.hit);
        bool is_costly =
            ++vigil->hits == LOGGED_CALLS_AT_FIRST && vigils->hunt->budget.loan > LOAN_AT_FIRST;
        if (entry == MS_LOG_GAP || is_costly || vigils->hunt->budget.loan > LOAN_MAX)
            return ms_vigil_give_up(vigils, vigil, NULL);
        if (middle - unmapped[0] < unmapped[1])
            return ms_vigil_note_free(vigils, vigil, NULL);
    }
    return true;
}

static bool read_logs(struct ms_vigils *vigils, struct ms_vigil *vigil)
{
    ms_vec_each(each, &vigils->hunt->rigs) {
        if (!read_log(vigils, ms_probed_thread_of(*each), vigil))
            return false;
    }
    bool is_costly = vigil->hits > LOGGED_CALLS_MAX && vigil->band > ms_band_of(MS_PROVEN_AGE - 1);
    return !(vigil->is_blind || is_costly) || ms_vigil_give_up(vigils, vigil, NULL);
}

void ms_vigils_leave(struct ms_vigils *vigils, struct ms_probed_thread *probed)
{
    for (size_t i = 0; i < MS_VIGIL_COUNT; i++) {
        if (read_log(vigils, probed, &vigils->all[i]) && missed_in(vigils, probed, i))
            ms_vigil_give_up(vigils, &vigils->all[i], NULL);
    }
}

/* A string is built in steps, and all of them add to the bucket that it ends in. */
static void note_final_bucket(struct ms_vigils *vigils, struct ms_vigil *vigil, uint64_t age)
{
    if (vigil->kind == MS_VIGIL_CHUNK && vigil->block.birth->bucket != MS_BUCKET_MAPPED &&
        age <= 2 * PIN_AGE)
        ms_vigil_site(vigils, vigil)->final_bucket =
            MS_BUCKET_FIRST_BIN + ms_chunk_bin(vigil->block.size);
}

static void tend(struct ms_vigils *vigils, struct ms_vigil *vigil, uint64_t now)
{
    if (vigil->kind == MS_VIGIL_MUNMAP && !read_logs(vigils, vigil))
        return;
    bool has_aged = ms_band_of(ms_vigil_age(vigil, now)) > vigil->band;
    bool missed = vigil->moving_since && now > vigil->moving_since + MOVE_PATIENCE;
    if (vigil->moving_since && !missed)
        return;
    ms_vec_each(each, &vigils->hunt->rigs) {
        if (has_aged || !(*each)->is_held)
            missed |= missed_in(vigils, ms_probed_thread_of(*each), ms_vigil_index(vigils, vigil));
    }
    /* An object that was not recognised in time may have died and been used again, unseen. */
    uint64_t type;
    missed |= has_aged && vigil->kind == MS_VIGIL_FIRST_WORD &&
              ms_find_collected_object(vigils->hunt, vigil->block, &type) &&
              ms_is_built_in_type(vigils->hunt, type);
    /* mremap takes a mapping away without munmap. */
    struct ms_modules *modules = &vigils->hunt->sampled->modules;
    missed |= has_aged && vigil->kind == MS_VIGIL_MUNMAP && ms_vigil_age(vigil, now) >= PIN_AGE &&
              ms_modules_refresh(modules, false) &&
              !ms_maps_find(&modules->maps, vigil->block.address);
    /* A type is overwritten only when the block is used again. */
    if (has_aged && vigil->kind == MS_VIGIL_TYPE &&
        !ms_hunt_word(vigils->hunt, vigil->block.address + vigil->offset)) {
        ms_vigil_note_free(vigils, vigil, NULL);
        return;
    }
    if (!missed)
        report_bands(vigils, vigil, ms_vigil_age(vigil, now));
    if (!missed && has_aged)
        note_final_bucket(vigils, vigil, ms_vigil_age(vigil, now));
    if (!missed && has_aged &&
        ms_vigil_age(vigil, now) >= MS_MAX(PIN_AGE, ms_vigil_site(vigils, vigil)->proven_age))
        ms_gates_pin(vigils->streams, vigils->sites, vigil->lead);
    /* The next sample of a container that is large already may be long in coming. */
    bool is_rare = vigil->grows && vigil->kind == MS_VIGIL_CHUNK &&
                   vigil->block.birth->bucket == MS_BUCKET_MAPPED;
    if (missed || (now >= vigil->deadline && !is_rare))
        ms_vigil_give_up(vigils, vigil, NULL);
}

void ms_vigils_tend(struct ms_vigils *vigils, uint64_t now)
{
    for (struct ms_vigil *vigil = vigils->all; vigil < vigils->all + MS_VIGIL_COUNT; vigil++) {
        if (vigil->block.birth)
            tend(vigils, vigil, now);
    }
}

void ms_vigils_end(struct ms_vigils *vigils)
{
    for (struct ms_vigil *vigil = vigils->all; vigil < vigils->all + MS_VIGIL_COUNT; vigil++) {
        if (vigil->block.birth)
            ms_vigil_give_up(vigils, vigil, NULL);
    }
}
