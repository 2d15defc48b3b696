#include "memspy/native/frame_table.h"

#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/target/instructions.h"

/* In bytes: a frame that seems larger is taken for a mistake. */
#define FRAME_SIZE_MAX (1 << 24)
/* Passes that look for a way to return. musl needs under twenty, and corrupt code any number. */
#define SWEEPS_MAX 64

struct step {
    uint32_t offset;
    struct ms_instruction instruction;
    struct ms_frame_shape shape; /* before the instruction, once it is reached */
    bool is_reached : 1;
    bool starts_function : 1;
    bool is_jumped_to : 1;
    bool may_return : 1;
    bool is_contradicted : 1;
    struct step *target; /* or NULL */
};

typedef MS_VEC(struct step *) step_list;

struct analysis {
    MS_VEC(struct step) steps; /* by offset, and then one that ends the code */
    step_list due;
    step_list calls; /* those that may not return after all, since a jump leads to the next step */
};

static const struct ms_frame_shape at_entry = {
    .size = MS_RETURN_ADDRESS_SIZE, .saved_at[MS_SAVED_RETURN_ADDRESS] = MS_RETURN_ADDRESS_SIZE};
static const struct ms_frame_shape unknown = {.size = MS_FRAME_SIZE_VARIES};
static const struct ms_instruction no_instruction = {
    .size = 1, .flow = MS_FLOW_TRAPS, .moved = {MS_NO_REGISTER, MS_NO_REGISTER}};

static void decode_all(struct analysis *analysis, const struct ms_machine_code *code)
{
    size_t size = code->size;
    struct ms_decoder decoder = {0};
    ms_autofree uint8_t *is_function = ms_alloc(size + 1);
    ms_vec_each(offset, &code->functions)
        is_function[MS_MIN(*offset, size)] = true;
    for (size_t offset = 0; offset < size;) {
        struct step step = {.offset = (uint32_t)offset, .starts_function = is_function[offset]};
        /* Bytes that are no code must not put the decoding out of step for what follows them. */
        if (!ms_instruction_decode(&decoder, code->bytes + offset, size - offset,
                                   &step.instruction) ||
            memchr(is_function + offset + 1, true, step.instruction.size - 1U))
            step.instruction = no_instruction;
        ms_vec_push(&analysis->steps, step);
        offset += step.instruction.size;
    }
    ms_vec_push(&analysis->steps, (struct step){.offset = (uint32_t)size,
                                                .instruction = no_instruction,
                                                .starts_function = true});
}

static int compare_offset(const void *key, const void *step)
{
    int64_t distance = *(const int64_t *)key - ((const struct step *)step)->offset;
    return (distance > 0) - (distance < 0);
}

static void find_targets(struct analysis *analysis)
{
    ms_vec_each(step, &analysis->steps) {
        const struct ms_instruction *instruction = &step->instruction;
        int64_t offset = (int64_t)step->offset + instruction->size + instruction->distance;
        if (instruction->has_target)
            step->target = bsearch(&offset, analysis->steps.items, analysis->steps.count,
                                   sizeof(*step), compare_offset);
    }
}

static bool jumps(const struct step *step)
{
    return step->instruction.flow == MS_FLOW_JUMPS || step->instruction.flow == MS_FLOW_BRANCHES;
}

static void mark_targets(struct analysis *analysis)
{
    ms_vec_each(step, &analysis->steps) {
        if (!step->target)
            continue;
        if (jumps(step))
            step->target->is_jumped_to = true;
        else
            step->target->starts_function = true;
    }
}

static bool may_return(const struct step *step)
{
    bool by_target = !step->target || step->target->may_return;
    switch (step->instruction.flow) {
    case MS_FLOW_GOES_ON:
        return step[1].may_return;
    case MS_FLOW_CALLS:
        return by_target && step[1].may_return;
    case MS_FLOW_BRANCHES:
        return by_target || step[1].may_return;
    case MS_FLOW_JUMPS:
        return by_target;
    default:
        return step->instruction.flow == MS_FLOW_RETURNS;
    }
}

/* What follows a call of exit, or of __stack_chk_fail, may be another function. */
static void find_returns(struct analysis *analysis)
{
    bool has_changed = true;
    for (int sweep = 0; has_changed && sweep < SWEEPS_MAX; sweep++) {
        has_changed = false;
        for (size_t i = analysis->steps.count; i--;) {
            struct step *step = &analysis->steps.items[i];
            if (!step->may_return && may_return(step))
                step->may_return = has_changed = true;
        }
    }
}

struct span {
    struct step *first;
    struct step *last;
};

static void widen(struct span *span, struct step *step)
{
    span->first = span->first && span->first < step ? span->first : step;
    span->last = span->last && span->last > step ? span->last : step;
}

static void widen_by_successors(struct span *span, struct step *step)
{
    bool calls = step->instruction.flow == MS_FLOW_CALLS;
    if (step->target && (calls || jumps(step)))
        widen(span, step->target);
    if (calls ? !step->target || step->target->may_return
              : step->instruction.flow == MS_FLOW_GOES_ON ||
                    step->instruction.flow == MS_FLOW_BRANCHES)
        widen(span, step + 1);
}

/*
 * Constants would be taken for calls into the middle of functions. So code is only what lies
 * between the known functions, and whatever that leads to.
 */
static void drop_constants(struct analysis *analysis)
{
    struct span code = {0};
    struct step *end = ms_vec_last(&analysis->steps);
    for (struct step *step = analysis->steps.items; step < end; step++) {
        if (step->starts_function)
            widen(&code, step);
    }
    for (struct step *below = code.first, *above = code.first;
         code.first && (above <= code.last || below > code.first);)
        widen_by_successors(&code, above <= code.last ? above++ : --below);
    for (struct step *step = analysis->steps.items; step < end; step++) {
        if (!code.first || step < code.first || step > code.last)
            *step = (struct step){.offset = step->offset,
                                  .instruction = no_instruction,
                                  .starts_function =
                                      step == analysis->steps.items || step - 1 == code.last,
                                  .is_contradicted = true};
    }
}

/* Returns where @shape keeps the place of register @number, or NULL if it is none to restore. */
static uint16_t *place_of(struct ms_frame_shape *shape, int number)
{
    for (size_t i = 0; number != MS_NO_REGISTER && i < MS_COUNT(shape->saved_at); i++) {
        if (number == (i == MS_SAVED_RETURN_ADDRESS ? ms_link_register : ms_callee_saved[i]))
            return &shape->saved_at[i];
    }
    return NULL;
}

/* A register's first store saves it, and a load from the same place restores it. */
static bool move_registers(const struct ms_instruction *instruction, struct ms_frame_shape *shape)
{
    for (size_t i = 0; i < MS_COUNT(instruction->moved); i++) {
        uint16_t *place = place_of(shape, instruction->moved[i]);
        int64_t depth = shape->size - instruction->slot - (int64_t)(i * sizeof(uint64_t));
        if (!place || depth <= 0)
            continue;
        if (instruction->loads && *place == depth)
            *place = 0;
        else if (!instruction->loads && !*place && depth > UINT16_MAX)
            return false;
        else if (!instruction->loads && !*place)
            *place = (uint16_t)depth;
    }
    for (size_t i = 0; i < MS_COUNT(shape->saved_at); i++)
        shape->saved_at[i] = shape->saved_at[i] > shape->size ? 0 : shape->saved_at[i];
    if (shape->frame_pointer && !*place_of(shape, MS_REG_FP))
        shape->frame_pointer = 0;
    return true;
}

/* Applies @step to @shape. Returns false if the frame cannot be found after that. */
static bool apply(struct step *step, struct ms_frame_shape *shape)
{
    const struct ms_instruction *instruction = &step->instruction;
    int64_t size = shape->size;
    switch (instruction->stack) {
    case MS_STACK_GROWS:
        if (size == MS_FRAME_SIZE_VARIES)
            return true;
        size += instruction->amount;
        break;
    case MS_STACK_SETS_FP: {
        /* A frame pointer points at its caller's. Otherwise the register is one like any other. */
        uint16_t saved_at = *place_of(shape, MS_REG_FP);
        shape->frame_pointer = size - instruction->amount == saved_at ? saved_at : 0;
        return size != MS_FRAME_SIZE_VARIES;
    }
    case MS_STACK_FROM_FP:
        if (!shape->frame_pointer)
            return false;
        size = (int64_t)shape->frame_pointer + instruction->amount;
        break;
    case MS_STACK_VARIES:
        shape->size = MS_FRAME_SIZE_VARIES;
        return shape->frame_pointer;
    }
    if (size < at_entry.size || size > FRAME_SIZE_MAX) {
        step->is_contradicted = true;
        return false;
    }
    shape->size = (int32_t)size;
    return move_registers(instruction, shape);
}

static void reach(struct analysis *analysis, struct step *step, struct ms_frame_shape shape)
{
    step->is_reached = true;
    step->shape = shape;
    ms_vec_push(&analysis->due, step);
}

static void go_to(struct analysis *analysis, struct step *from, struct step *to,
                  struct ms_frame_shape shape)
{
    if (!to || (to->is_reached && to->shape.size == shape.size))
        return;
    if (!to->is_reached) {
        reach(analysis, to, shape);
    } else if (shape.frame_pointer && shape.frame_pointer == to->shape.frame_pointer) {
        shape.size = MS_FRAME_SIZE_VARIES;
        if (to->shape.size != MS_FRAME_SIZE_VARIES)
            reach(analysis, to, shape);
    } else {
        from->is_contradicted = true;
        to->is_contradicted |= !to->starts_function;
    }
}

/* Returns the first step after @step that is no mere padding, or NULL in another function. */
static struct step *after_padding(struct step *step)
{
    while (!(++step)->starts_function) {
        if (!step->instruction.is_padding || step->is_jumped_to)
            return step;
    }
    return NULL;
}

static void follow_call(struct analysis *analysis, struct step *step)
{
    const struct step *next = after_padding(step);
    if (!next || (step->target && !step->target->may_return))
        return;
    if (next->is_jumped_to)
        ms_vec_push(&analysis->calls, step);
    else
        go_to(analysis, step, step + 1, step->shape);
}

static void follow(struct analysis *analysis, struct step *step)
{
    struct ms_frame_shape shape = step->shape;
    if (!apply(step, &shape))
        return;
    switch (step->instruction.flow) {
    case MS_FLOW_CALLS:
    case MS_FLOW_CRASHES:
        follow_call(analysis, step);
        break;
    case MS_FLOW_BRANCHES:
        go_to(analysis, step, step->target, shape);
        __attribute__((fallthrough));
    case MS_FLOW_GOES_ON:
        go_to(analysis, step, step[1].starts_function ? NULL : step + 1, shape);
        break;
    case MS_FLOW_JUMPS:
        go_to(analysis, step, step->target, shape);
        break;
    case MS_FLOW_RETURNS:
        step->is_contradicted |= shape.size != at_entry.size;
        break;
    case MS_FLOW_TRAPS:
        break;
    }
}

static void follow_all(struct analysis *analysis)
{
    for (size_t call = 0;; call++) {
        while (analysis->due.count)
            follow(analysis, analysis->due.items[--analysis->due.count]);
        if (call == analysis->calls.count)
            break;
        /* If the code after a call has another frame, that call does not return. */
        struct step *step = analysis->calls.items[call];
        const struct step *next = after_padding(step);
        if (next && (!next->is_reached || next->shape.size == step->shape.size))
            go_to(analysis, step, step + 1, step->shape);
    }
    analysis->calls.count = 0;
}

static struct step *end_of_function(struct step *step)
{
    while (!(++step)->starts_function)
        continue;
    return step;
}

/*
 * Follows the code that nothing was seen to lead to. In a function that jumps through a table, that
 * is one of the table's cases. Elsewhere it is a function that is called only through a pointer.
 */
static void follow_the_rest(struct analysis *analysis, struct step *first, const struct step *end)
{
    const struct step *table_jump = NULL;
    for (const struct step *step = first; step < end; step++) {
        if (step->is_reached && step->instruction.flow == MS_FLOW_JUMPS &&
            !step->instruction.has_target && step->shape.size != at_entry.size)
            table_jump = step;
    }
    for (struct step *step = first; step < end; step++) {
        if (step->is_reached || step->is_contradicted || step->instruction.is_padding)
            continue;
        /* Code after an instruction that loses the frame is still in that frame. */
        if (step > first && step[-1].is_reached && step[-1].instruction.flow == MS_FLOW_GOES_ON &&
            !step[-1].instruction.is_padding)
            return;
        step->starts_function |= !table_jump;
        reach(analysis, step, table_jump ? table_jump->shape : at_entry);
        follow_all(analysis);
    }
}

static bool are_alike(const struct ms_frame_shape *a, const struct ms_frame_shape *b)
{
    return a->size == b->size && a->frame_pointer == b->frame_pointer &&
           memcmp(a->saved_at, b->saved_at, sizeof(a->saved_at)) == 0;
}

static void add_rows(const struct step *first, const struct step *end, ms_frame_table *table)
{
    bool is_sound = true;
    for (const struct step *step = first; step < end; step++)
        is_sound &= !step->is_contradicted;
    for (const struct step *step = first; step < end; step++) {
        const struct ms_frame_shape *shape = is_sound && step->is_reached ? &step->shape : &unknown;
        if (!table->count || !are_alike(&ms_vec_last(table)->shape, shape))
            ms_vec_push(table, (struct ms_frame_row){step->offset, *shape});
    }
}

void ms_frame_table_build(const struct ms_machine_code *code, ms_frame_table *ret)
{
    struct analysis analysis = {0};
    *ret = (ms_frame_table){0};
    decode_all(&analysis, code);
    find_targets(&analysis);
    find_returns(&analysis);
    if (code->has_constants)
        drop_constants(&analysis);
    mark_targets(&analysis);
    ms_vec_each(step, &analysis.steps) {
        if (step->starts_function)
            reach(&analysis, step, at_entry);
    }
    follow_all(&analysis);

    const struct step *last = ms_vec_last(&analysis.steps);
    for (struct step *first = analysis.steps.items, *end; first < last; first = end) {
        end = end_of_function(first);
        follow_the_rest(&analysis, first, end);
    }
    for (struct step *first = analysis.steps.items, *end; first < last; first = end) {
        end = end_of_function(first);
        add_rows(first, end, ret);
    }
    ms_vec_push(ret, (struct ms_frame_row){code->size, unknown});
    ms_vec_free(&analysis.steps);
    ms_vec_free(&analysis.due);
    ms_vec_free(&analysis.calls);
}

const struct ms_frame_shape *ms_frame_table_find(const ms_frame_table *table, uint64_t offset)
{
    size_t count = ms_vec_count_up_to(table, offset);
    const struct ms_frame_shape *shape = count ? &table->items[count - 1].shape : NULL;
    return shape && !are_alike(shape, &unknown) ? shape : NULL;
}
