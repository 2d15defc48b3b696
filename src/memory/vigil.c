#include "memspy/memory/vigil.h"

#include "memspy/base/clock.h"
#include "memspy/memory/gates.h"
#include "memspy/memory/objects.h"
#include "memspy/native/malloc_heap.h"

/* A block that is much in use is given up, or it would take the whole budget. */
#define HITS_AT_FIRST 16
#define TIME_PER_HIT (10 * MS_MILLISECOND)
/* How long the younger of two blocks keeps its breakpoint, and the older. */
#define YOUNG_HOLD_MIN (2 * MS_MILLISECOND)
#define YOUNG_HOLD_MAX (64 * MS_MILLISECOND)
#define OLD_HOLD (MS_PROVEN_AGE + 20 * MS_MILLISECOND)
#define NEED_TO_DISPLACE 3
#define STEADY_DISCOUNT 0.02
/* A watch ends in time to renew the evidence, which a part of a long recording needs. */
#define DURATION_MIN (8300 * MS_MILLISECOND)
#define DURATION_GROWTH 5
#define DURATION_MAX (66 * MS_SECOND)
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
#define FRAME_SIZE_MAX 1024

static uint64_t age_of(const struct ms_vigil *vigil, uint64_t now)
{
    return now - MS_MIN(now, vigil->block.birth->time);
}

static size_t index_of(const struct ms_hunt *hunt, const struct ms_vigil *vigil)
{
    return (size_t)(vigil - hunt->vigils);
}

static struct ms_site *site_of(struct ms_hunt *hunt, const struct ms_vigil *vigil)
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
    struct ms_alarm *alarm = &rig->vigils[index_of(hunt, vigil)];
    if (vigil->kind != MS_VIGIL_MUNMAP)
        ms_alarm_set(alarm, breakpoint_of(vigil));
    else if (!ms_alarm_set_silent(alarm, hunt->survey.libc.functions[MS_LIBC_MUNMAP].start))
        vigil->is_blind = true;
}

static void switch_off(struct ms_hunt *hunt, struct ms_vigil *vigil, const struct ms_rig *stopped)
{
    ms_vec_each(rig, &hunt->rigs) {
        struct ms_alarm *alarm = &(*rig)->vigils[index_of(hunt, vigil)];
        if (alarm->is_on && (*rig)->is_running && *rig != stopped)
            ms_budget_spend(&hunt->budget, hunt->kit->costs.interrupt);
        ms_alarm_switch(alarm, false);
    }
    vigil->is_spread = false;
}

/* The other threads follow once this one runs again, if the block lives that long. */
static bool watch_in(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil *vigil)
{
    switch_off(hunt, vigil, rig);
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
    switch_off(hunt, vigil, stopped);
    ms_birth_release(vigil->block.birth);
    *vigil = (struct ms_vigil){0};
}

/* The block goes to the roster, with what is needed to tell it from a later one. */
static bool give_up(struct ms_hunt *hunt, struct ms_vigil *vigil, const struct ms_rig *stopped)
{
    struct ms_block block = vigil->block;
    ms_site_note_watch(site_of(hunt, vigil), vigil->band ? ms_band_end(vigil->band - 1) : 0, false);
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

static bool note_free(struct ms_hunt *hunt, struct ms_vigil *vigil, struct ms_rig *stopped)
{
    uint64_t now = ms_now();
    if (stopped && now < vigil->succession_deadline) {
        vigil->block.address = vigil->successor.address;
        vigil->block.size = vigil->successor.size;
        vigil->succession_deadline = 0;
        vigil->grows = site_of(hunt, vigil)->replaces = true;
        return watch_in(hunt, stopped, vigil);
    }
    if (!ms_runtime_is_ending(ms_hunt_reader(hunt), &hunt->subject->python.runtime)) {
        uint64_t age = age_of(vigil, now);
        report_bands(hunt, vigil, age);
        ms_memory_news_add(&hunt->kit->outbox, vigil->block.birth,
                           (struct ms_block_facts){.change = MS_BLOCK_FREED, .age = age});
        ms_site_note_watch(site_of(hunt, vigil), age, true);
        site_of(hunt, vigil)->replaces = false;
        if (site_of(hunt, vigil)->is_mortal)
            ms_gates_unpin(hunt, vigil->lead.site);
    }
    vacate(hunt, vigil, stopped);
    return false;
}

static struct ms_vigil *youngest(struct ms_hunt *hunt)
{
    struct ms_vigil *young = hunt->vigils;
    for (struct ms_vigil *vigil = young; vigil < hunt->vigils + MS_VIGIL_COUNT; vigil++) {
        if (!vigil->block.birth)
            return vigil;
        young = vigil->block.birth->time > young->block.birth->time ? vigil : young;
    }
    return young;
}

bool ms_vigil_has_room(struct ms_hunt *hunt, uint64_t site)
{
    struct ms_vigil *young = youngest(hunt);
    if (!young->block.birth)
        return true;
    const struct ms_site *holder = site_of(hunt, young);
    uint64_t age = age_of(young, ms_now());
    return age >= MS_MIN(MS_MAX(2 * holder->proven_age, 2 * YOUNG_HOLD_MIN), YOUNG_HOLD_MAX) ||
           (age >= YOUNG_HOLD_MIN && ms_sites_get(&hunt->sites, site)->watches < holder->watches);
}

static double suspicion_of(struct ms_hunt *hunt, const struct ms_vigil *vigil)
{
    bool grows = hunt->survey.growth[vigil->block.birth->bucket] >= MS_GROWTH_MIN;
    return ms_site_suspicion(site_of(hunt, vigil)) * (grows ? 1 : STEADY_DISCOUNT);
}

/* Watching on is worth less, the longer a site's blocks are known to live. */
static double need_of(struct ms_hunt *hunt, const struct ms_vigil *vigil, uint64_t now)
{
    uint64_t known = MS_MAX(age_of(vigil, now), site_of(hunt, vigil)->proven_age);
    return suspicion_of(hunt, vigil) / (double)MS_MAX(known, OLD_HOLD / NEED_TO_DISPLACE / 2);
}

static struct ms_vigil *make_room(struct ms_hunt *hunt, const struct ms_rig *stopped)
{
    _Static_assert(MS_VIGIL_COUNT == 2, "one is young and one is old");
    struct ms_vigil *young = youngest(hunt);
    struct ms_vigil *old = &hunt->vigils[!index_of(hunt, young)];
    uint64_t now = ms_now();
    if (!young->block.birth)
        return young;
    bool is_proving = age_of(old, now) < OLD_HOLD && site_of(hunt, old)->proven_age < MS_PROVEN_AGE;
    bool displaces =
        young->lead.site != old->lead.site &&
        (is_proving ? suspicion_of(hunt, young) > NEED_TO_DISPLACE * suspicion_of(hunt, old)
                    : need_of(hunt, young, now) > NEED_TO_DISPLACE * need_of(hunt, old, now));
    give_up(hunt, displaces ? old : young, stopped);
    return displaces ? old : young;
}

bool ms_vigil_begin(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil model)
{
    if (!ms_vigil_has_room(hunt, model.lead.site))
        return false;
    struct ms_vigil *vigil = make_room(hunt, rig);
    *vigil = model;
    uint64_t duration = MS_MAX(DURATION_MIN, DURATION_GROWTH * site_of(hunt, vigil)->proven_age);
    vigil->deadline = ms_birth_share(model.block.birth)->time + MS_MIN(duration, DURATION_MAX);
    site_of(hunt, vigil)->watches++;
    return watch_in(hunt, rig, vigil);
}

bool ms_vigil_offer_successor(struct ms_hunt *hunt, uint64_t site, struct ms_block block)
{
    for (struct ms_vigil *vigil = hunt->vigils; vigil < hunt->vigils + MS_VIGIL_COUNT; vigil++) {
        if (vigil->lead.site != site || block.size <= vigil->block.size ||
            vigil->block.size != site_of(hunt, vigil)->last_size)
            continue;
        vigil->successor = (struct ms_block){.address = block.address, .size = block.size};
        vigil->succession_deadline =
            ms_now() + SUCCESSION_TIME + block.size * SUCCESSION_TIME_PER_BYTE;
        return true;
    }
    return false;
}

static bool first_word_written(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil *vigil)
{
    uint64_t address = vigil->block.address;
    uint64_t value = ms_hunt_word(hunt, address);
    uint64_t next_free = ms_hunt_word(hunt, ms_pool_of(&hunt->survey.pools, address) +
                                                offsetof(struct ms_pool_header, free_block));
    bool count_ran_out = !value && vigil->last_value == 1;
    if (count_ran_out || value == next_free || next_free == address)
        return note_free(hunt, vigil, rig);
    vigil->last_value = value;

    /* The collector's links change with the neighbours. A count is better, and a type best. */
    uint64_t type;
    uint64_t object = ms_find_collected_object(hunt, vigil->block, &type);
    if (!object)
        return true;
    vigil->kind = ms_is_built_in_type(hunt, type) ? MS_VIGIL_REFCOUNT : MS_VIGIL_TYPE;
    vigil->offset = object - address;
    return watch_in(hunt, rig, vigil);
}

static bool follow_realloc(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil *vigil,
                           const struct ms_regs *regs)
{
    struct ms_kit *kit = hunt->kit;
    uint64_t sp = regs->value[MS_REG_SP];
    ms_native_frames frames = {0};
    ms_snapshot_take(&kit->scratch, ms_hunt_reader(hunt), &(ms_guide){0},
                     (struct ms_range){sp, sp + FRAME_SIZE_MAX});
    ms_snapshot_seal(&kit->scratch);
    ms_unwind(
        kit->unwinder,
        (struct ms_unwind_job){.modules = &hunt->subject->modules, .stack = &kit->scratch.reader},
        regs, &frames);
    vigil->return_sp = frames.count ? frames.items[0].stack.end : sp;
    ms_vec_free(&frames);
    vigil->grows = true;
    if (vigil->return_sp <= sp)
        return give_up(hunt, vigil, rig);
    switch_off(hunt, vigil, rig);
    vigil->moving_since = ms_now();
    ms_alarm_set(&rig->vigils[index_of(hunt, vigil)],
                 (struct ms_breakpoint){
                     MS_ON_EXECUTE, ms_hunt_word(hunt, vigil->return_sp - MS_RETURN_ADDRESS_SIZE)});
    return true;
}

static bool realloc_returned(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil *vigil,
                             const struct ms_regs *regs)
{
    if (regs->value[MS_REG_SP] != vigil->return_sp)
        return give_up(hunt, vigil, rig);
    vigil->moving_since = 0;
    vigil->block.address = ms_regs_result(regs);
    if (!vigil->block.address)
        return note_free(hunt, vigil, rig);
    vigil->block.size = ms_chunk_of(ms_hunt_reader(hunt), vigil->block.address).size;
    return watch_in(hunt, rig, vigil);
}

/* Work on its neighbours also touches the word, but never has the block's own address at hand. */
static bool chunk_touched(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil *vigil,
                          const struct ms_regs *regs)
{
    const struct ms_range *functions = hunt->survey.libc.functions;
    if (vigil->moving_since)
        return realloc_returned(hunt, rig, vigil, regs);
    if (!ms_regs_contain(regs, vigil->block.address))
        return true;
    if (ms_range_holds(functions[MS_LIBC_FREE], regs->value[MS_REG_PC]))
        return note_free(hunt, vigil, rig);
    return !ms_range_holds(functions[MS_LIBC_REALLOC], regs->value[MS_REG_PC]) ||
           follow_realloc(hunt, rig, vigil, regs);
}

static bool judge(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil *vigil,
                  const struct ms_regs *regs)
{
    const struct ms_block *block = &vigil->block;
    switch (vigil->kind) {
    case MS_VIGIL_FIRST_WORD:
        return first_word_written(hunt, rig, vigil);
    case MS_VIGIL_REFCOUNT:
        return !ms_refcount_is_dead(ms_hunt_word(hunt, block->address + vigil->offset)) ||
               note_free(hunt, vigil, rig);
    case MS_VIGIL_TYPE:
        return note_free(hunt, vigil, rig);
    default:
        return chunk_touched(hunt, rig, vigil, regs);
    }
}

bool ms_vigil_rang(struct ms_hunt *hunt, struct ms_rig *rig, size_t index,
                   const struct ms_stop *stop)
{
    struct ms_vigil *vigil = &hunt->vigils[index];
    uint64_t hits = ms_alarm_take_count(&rig->vigils[index]).hits;
    if (!hits || !rig->vigils[index].is_on || vigil->kind == MS_VIGIL_MUNMAP)
        return false;
    if (hits > 1)
        return give_up(hunt, vigil, rig);
    if (!judge(hunt, rig, vigil, &stop->regs))
        return false;
    uint64_t age = age_of(vigil, ms_now());
    bool is_costly = ++vigil->hits > HITS_AT_FIRST + age / TIME_PER_HIT ||
                     (vigil->hits > HITS_AT_FIRST / 2 && ms_budget_is_overdrawn(&hunt->budget));
    if (is_costly && !vigil->moving_since)
        return give_up(hunt, vigil, rig);
    return !vigil->is_spread;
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
    struct ms_alarm *alarm = &rig->vigils[index_of(hunt, vigil)];
    uint64_t middle = vigil->block.address + vigil->block.size / 2;
    uint64_t unmapped[2];
    for (enum ms_log_entry entry;
         alarm->is_on && alarm->is_silent && (entry = ms_alarm_next_call(alarm, unmapped));) {
        ms_budget_borrow(&hunt->budget, hunt->kit->costs.hit);
        bool is_costly =
            ++vigil->hits == LOGGED_CALLS_AT_FIRST && hunt->budget.loan > LOAN_AT_FIRST;
        if (entry == MS_LOG_GAP || is_costly || hunt->budget.loan > LOAN_MAX)
            return give_up(hunt, vigil, NULL);
        if (middle - unmapped[0] < unmapped[1])
            return note_free(hunt, vigil, NULL);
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
    return !(vigil->is_blind || is_costly) || give_up(hunt, vigil, NULL);
}

void ms_vigils_leave(struct ms_hunt *hunt, struct ms_rig *rig)
{
    for (size_t i = 0; i < MS_VIGIL_COUNT; i++) {
        if (read_log(hunt, rig, &hunt->vigils[i]) && missed_in(hunt, rig, i))
            give_up(hunt, &hunt->vigils[i], NULL);
    }
}

static void tend(struct ms_hunt *hunt, struct ms_vigil *vigil, uint64_t now)
{
    if (vigil->kind == MS_VIGIL_MUNMAP && !read_logs(hunt, vigil))
        return;
    bool has_aged = ms_band_of(age_of(vigil, now)) > vigil->band;
    bool missed = vigil->moving_since && now > vigil->moving_since + MOVE_PATIENCE;
    if (vigil->moving_since && !missed)
        return;
    ms_vec_each(rig, &hunt->rigs) {
        if (has_aged || !(*rig)->is_held)
            missed |= missed_in(hunt, *rig, index_of(hunt, vigil));
    }
    /* An object that was not recognised in time may have died and been used again, unseen. */
    uint64_t type;
    missed |= has_aged && vigil->kind == MS_VIGIL_FIRST_WORD &&
              ms_find_collected_object(hunt, vigil->block, &type) &&
              ms_is_built_in_type(hunt, type);
    /* A type is overwritten only when the block is used again. */
    if (has_aged && vigil->kind == MS_VIGIL_TYPE &&
        !ms_hunt_word(hunt, vigil->block.address + vigil->offset)) {
        note_free(hunt, vigil, NULL);
        return;
    }
    if (!missed)
        report_bands(hunt, vigil, age_of(vigil, now));
    if (!missed && has_aged &&
        age_of(vigil, now) >= MS_MAX(PIN_AGE, site_of(hunt, vigil)->proven_age))
        ms_gates_pin(hunt, vigil->lead);
    /* The next sample of a container that is large already may be long in coming. */
    bool is_rare = vigil->grows && vigil->block.birth->bucket == MS_BUCKET_MAPPED;
    if (missed || (now >= vigil->deadline && !is_rare))
        give_up(hunt, vigil, NULL);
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
            give_up(hunt, vigil, NULL);
    }
}
