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

size_t ms_vigil_index(const struct ms_hunt *hunt, const struct ms_vigil *vigil)
{
    return (size_t)(vigil - hunt->vigils);
}

struct ms_site *ms_vigil_site(struct ms_hunt *hunt, const struct ms_vigil *vigil)
{
    return ms_sites_get(&hunt->sites, vigil->lead.site);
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
static void set_alarm(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil *vigil)
{
    struct ms_alarm *alarm = &rig->vigils[ms_vigil_index(hunt, vigil)];
    if (vigil->kind != MS_VIGIL_MUNMAP)
        ms_alarm_set(alarm, breakpoint_of(vigil));
    else if (!ms_alarm_set_silent(alarm, hunt->survey.libc.functions[MS_LIBC_MUNMAP].start))
        vigil->is_blind = true;
}

void ms_vigil_switch_off(struct ms_hunt *hunt, struct ms_vigil *vigil, const struct ms_rig *stopped)
{
    ms_vec_each(rig, &hunt->rigs) {
        struct ms_alarm *alarm = &(*rig)->vigils[ms_vigil_index(hunt, vigil)];
        if (alarm->is_on && (*rig)->is_running && *rig != stopped)
            ms_budget_spend(&hunt->budget, hunt->kit->costs.interrupt);
        ms_alarm_switch(alarm, false);
    }
    vigil->is_spread = false;
}

/* The other threads follow once this one runs again, if the block lives that long. */
bool ms_vigil_watch_in(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil *vigil)
{
    ms_vigil_switch_off(hunt, vigil, rig);
    set_alarm(hunt, rig, vigil);
    return true;
}

static void report_bands(struct ms_hunt *hunt, struct ms_vigil *vigil, uint64_t age)
{
    for (; vigil->band < ms_band_of(age); vigil->band++)
        ms_memory_news_add(
            &hunt->kit->outbox, vigil->block.birth,
            (struct ms_block_facts){.change = MS_BLOCK_OUTLIVED, .age = ms_band_end(vigil->band)});
}

static void vacate(struct ms_hunt *hunt, struct ms_vigil *vigil, const struct ms_rig *stopped)
{
    ms_vigil_switch_off(hunt, vigil, stopped);
    ms_birth_release(vigil->block.birth);
    *vigil = (struct ms_vigil){0};
}

/* The block goes to the roster, with what is needed to tell it from a later one. */
bool ms_vigil_give_up(struct ms_hunt *hunt, struct ms_vigil *vigil, const struct ms_rig *stopped)
{
    struct ms_block block = vigil->block;
    ms_site_note_watch(ms_vigil_site(hunt, vigil), vigil->band ? ms_band_end(vigil->band - 1) : 0,
                       false);
    if (vigil->kind == MS_VIGIL_REFCOUNT || vigil->kind == MS_VIGIL_TYPE) {
        block.type_word = block.address + vigil->offset + MS_TYPE_OFFSET;
        block.type = ms_hunt_word(hunt, block.type_word);
    }
    block.may_move = vigil->grows;
    ms_birth_share(block.birth);
    ms_vec_push(&hunt->for_roster, block);
    vacate(hunt, vigil, stopped);
    return false;
}

static bool is_in_use(const struct ms_hunt *hunt, struct ms_block block)
{
    struct ms_chunk chunk = ms_chunk_of(ms_hunt_reader(hunt), block.address);
    return chunk.size == block.size &&
           (chunk.is_mapped || ms_chunk_is_in_use(ms_hunt_reader(hunt), block.address, chunk.size));
}

bool ms_vigil_note_free(struct ms_hunt *hunt, struct ms_vigil *vigil, struct ms_rig *stopped)
{
    uint64_t now = ms_now();
    if (stopped && now < vigil->succession_deadline && is_in_use(hunt, vigil->successor)) {
        vigil->block.address = vigil->successor.address;
        vigil->block.size = vigil->successor.size;
        vigil->succession_deadline = 0;
        vigil->grows = ms_vigil_site(hunt, vigil)->replaces = true;
        return ms_vigil_watch_in(hunt, stopped, vigil);
    }
    if (!ms_runtime_is_ending(ms_hunt_reader(hunt), &hunt->subject->python.runtime)) {
        uint64_t age = ms_vigil_age(vigil, now);
        report_bands(hunt, vigil, age);
        ms_memory_news_add(&hunt->kit->outbox, vigil->block.birth,
                           (struct ms_block_facts){.change = MS_BLOCK_FREED, .age = age});
        ms_site_note_watch(ms_vigil_site(hunt, vigil), age, true);
        ms_vigil_site(hunt, vigil)->replaces = false;
        if (ms_vigil_site(hunt, vigil)->is_mortal)
            ms_gates_unpin(hunt, vigil->lead.site);
    }
    vacate(hunt, vigil, stopped);
    return false;
}

bool ms_vigil_offer_successor(struct ms_hunt *hunt, uint64_t site, struct ms_block block)
{
    for (struct ms_vigil *vigil = hunt->vigils; vigil < hunt->vigils + MS_VIGIL_COUNT; vigil++) {
        if (vigil->lead.site != site || block.size <= vigil->block.size ||
            vigil->block.size != ms_vigil_site(hunt, vigil)->last_size)
            continue;
        vigil->successor = (struct ms_block){.address = block.address, .size = block.size};
        vigil->succession_deadline =
            ms_now() + SUCCESSION_TIME + block.size * SUCCESSION_TIME_PER_BYTE;
        return true;
    }
    return false;
}

bool ms_vigils_are_fresh(const struct ms_hunt *hunt)
{
    for (size_t i = 0; i < MS_VIGIL_COUNT; i++) {
        if (hunt->vigils[i].block.birth && !hunt->vigils[i].is_spread)
            return true;
    }
    return false;
}

void ms_vigils_join(struct ms_hunt *hunt, struct ms_rig *rig)
{
    for (size_t i = 0; i < MS_VIGIL_COUNT; i++) {
        if (!hunt->vigils[i].is_spread || rig->vigils[i].is_on)
            continue;
        set_alarm(hunt, rig, &hunt->vigils[i]);
        ms_budget_spend(&hunt->budget, rig->is_running ? 3 * hunt->kit->costs.interrupt : 0);
    }
}

void ms_vigils_spread(struct ms_hunt *hunt)
{
    if (!ms_vigils_are_fresh(hunt))
        return;
    for (struct ms_vigil *vigil = hunt->vigils; vigil < hunt->vigils + MS_VIGIL_COUNT; vigil++)
        vigil->is_spread = vigil->block.birth && !vigil->moving_since;
    ms_vec_each(rig, &hunt->rigs)
        ms_vigils_join(hunt, *rig);
}

/* A hit that led to no stop may have been the block's end. */
static bool missed_in(struct ms_hunt *hunt, struct ms_rig *rig, size_t index)
{
    if (!rig->vigils[index].is_on || rig->vigils[index].is_silent)
        return false;
    uint64_t hits = ms_alarm_take_count(&rig->vigils[index]).hits;
    const struct ms_costs *costs = &hunt->kit->costs;
    ms_budget_spend(&hunt->budget, hits * costs->hit + (rig->is_running ? costs->interrupt : 0));
    return hits;
}

/* False if that has ended the vigil. */
static bool read_log(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil *vigil)
{
    struct ms_alarm *alarm = &rig->vigils[ms_vigil_index(hunt, vigil)];
    uint64_t middle = vigil->block.address + vigil->block.size / 2;
    uint64_t unmapped[2];
    for (enum ms_log_entry entry;
         alarm->is_on && alarm->is_silent && (entry = ms_alarm_next_call(alarm, unmapped));) {
        ms_budget_borrow(&hunt->budget, hunt->kit->costs.hit);
        bool is_costly =
            ++vigil->hits == LOGGED_CALLS_AT_FIRST && hunt->budget.loan > LOAN_AT_FIRST;
        if (entry == MS_LOG_GAP || is_costly || hunt->budget.loan > LOAN_MAX)
            return ms_vigil_give_up(hunt, vigil, NULL);
        if (middle - unmapped[0] < unmapped[1])
            return ms_vigil_note_free(hunt, vigil, NULL);
    }
    return true;
}

static bool read_logs(struct ms_hunt *hunt, struct ms_vigil *vigil)
{
    ms_vec_each(rig, &hunt->rigs) {
        if (!read_log(hunt, *rig, vigil))
            return false;
    }
    bool is_costly = vigil->hits > LOGGED_CALLS_MAX && vigil->band > ms_band_of(MS_PROVEN_AGE - 1);
    return !(vigil->is_blind || is_costly) || ms_vigil_give_up(hunt, vigil, NULL);
}

void ms_vigils_leave(struct ms_hunt *hunt, struct ms_rig *rig)
{
    for (size_t i = 0; i < MS_VIGIL_COUNT; i++) {
        if (read_log(hunt, rig, &hunt->vigils[i]) && missed_in(hunt, rig, i))
            ms_vigil_give_up(hunt, &hunt->vigils[i], NULL);
    }
}

/* A string is built in steps, and all of them add to the bucket that it ends in. */
static void note_final_bucket(struct ms_hunt *hunt, struct ms_vigil *vigil, uint64_t age)
{
    if (vigil->kind == MS_VIGIL_CHUNK && vigil->block.birth->bucket != MS_BUCKET_MAPPED &&
        age <= 2 * PIN_AGE)
        ms_vigil_site(hunt, vigil)->final_bucket =
            MS_BUCKET_FIRST_BIN + ms_chunk_bin(vigil->block.size);
}

static void tend(struct ms_hunt *hunt, struct ms_vigil *vigil, uint64_t now)
{
    if (vigil->kind == MS_VIGIL_MUNMAP && !read_logs(hunt, vigil))
        return;
    bool has_aged = ms_band_of(ms_vigil_age(vigil, now)) > vigil->band;
    bool missed = vigil->moving_since && now > vigil->moving_since + MOVE_PATIENCE;
    if (vigil->moving_since && !missed)
        return;
    ms_vec_each(rig, &hunt->rigs) {
        if (has_aged || !(*rig)->is_held)
            missed |= missed_in(hunt, *rig, ms_vigil_index(hunt, vigil));
    }
    /* An object that was not recognised in time may have died and been used again, unseen. */
    uint64_t type;
    missed |= has_aged && vigil->kind == MS_VIGIL_FIRST_WORD &&
              ms_find_collected_object(hunt, vigil->block, &type) &&
              ms_is_built_in_type(hunt, type);
    /* mremap takes a mapping away without munmap. */
    struct ms_modules *modules = &hunt->subject->modules;
    missed |= has_aged && vigil->kind == MS_VIGIL_MUNMAP && ms_vigil_age(vigil, now) >= PIN_AGE &&
              ms_modules_refresh(modules, false) &&
              !ms_maps_find(&modules->maps, vigil->block.address);
    /* A type is overwritten only when the block is used again. */
    if (has_aged && vigil->kind == MS_VIGIL_TYPE &&
        !ms_hunt_word(hunt, vigil->block.address + vigil->offset)) {
        ms_vigil_note_free(hunt, vigil, NULL);
        return;
    }
    if (!missed)
        report_bands(hunt, vigil, ms_vigil_age(vigil, now));
    if (!missed && has_aged)
        note_final_bucket(hunt, vigil, ms_vigil_age(vigil, now));
    if (!missed && has_aged &&
        ms_vigil_age(vigil, now) >= MS_MAX(PIN_AGE, ms_vigil_site(hunt, vigil)->proven_age))
        ms_gates_pin(hunt, vigil->lead);
    /* The next sample of a container that is large already may be long in coming. */
    bool is_rare = vigil->grows && vigil->kind == MS_VIGIL_CHUNK &&
                   vigil->block.birth->bucket == MS_BUCKET_MAPPED;
    if (missed || (now >= vigil->deadline && !is_rare))
        ms_vigil_give_up(hunt, vigil, NULL);
}

void ms_vigils_tend(struct ms_hunt *hunt, uint64_t now)
{
    for (struct ms_vigil *vigil = hunt->vigils; vigil < hunt->vigils + MS_VIGIL_COUNT; vigil++) {
        if (vigil->block.birth)
            tend(hunt, vigil, now);
    }
}

void ms_vigils_end(struct ms_hunt *hunt)
{
    for (struct ms_vigil *vigil = hunt->vigils; vigil < hunt->vigils + MS_VIGIL_COUNT; vigil++) {
        if (vigil->block.birth)
            ms_vigil_give_up(hunt, vigil, NULL);
    }
}
