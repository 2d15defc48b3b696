#include "memspy/native/unwind.h"

#include <libunwind-ptrace.h>
#include <string.h>

#include "memspy/native/derived_frames.h"
#include "memspy/native/epilogue.h"
#include "memspy/native/ptrace_unwind.h"
#include "memspy/native/signing_marks.h"

/* Python's own limit of 100,000 frames, at up to five native frames for each. */
#define FRAMES_MAX 500000
/* Cached rules for one module. Past this the cache is emptied, which bounds its memory. */
#define RULES_MAX 8192
/* A hostile table can hold an endless expression, but it has to be read to be run. */
#define READS_PER_STEP_MAX 1000
#define READS_PER_LOOKUP_MAX (1 << 20)
/* Where libunwind is told that a module's own index of FDEs is. No target has this address. */
#define FDE_INDEX_ADDRESS (UINT64_C(1) << 63)

/* Exported for remote unwinders, but declared only in libunwind's private headers. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int search_unwind_table(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
                        unw_proc_info_t *info, int need_unwind_info, void *argument);

/* What the accessors serve to one cursor. */
struct view {
    const struct ms_regs *regs;
    struct ms_reader *stack; /* NULL to answer each read with its address */
    struct ms_reader *tables;
    const struct ms_image *image;
    const ms_fde_index *fdes;           /* NULL unless a rule is being looked up */
    struct ms_ptrace_unwinder *stopped; /* NULL unless the thread is in a stop */
    struct ms_signing_marks *marks;     /* of the function that is being looked up, or NULL */
    unsigned reads_left;
    bool lacked_register;
};

struct ms_unwinder {
    unw_addr_space_t space;
    struct ms_derived_frames derived;
    struct ms_ptrace_unwinder *stopped; /* NULL unless the thread is in a stop */
};

static int access_mem(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                      void *argument)
{
    (void)space;
    struct view *view = argument;
    if (write || !view->reads_left)
        return -UNW_EINVAL;
    view->reads_left--;

    uint64_t entry = (address - FDE_INDEX_ADDRESS) / sizeof(struct ms_fde_entry);
    if (view->fdes && entry < view->fdes->count) {
        memcpy(value, &view->fdes->items[entry], sizeof(*value));
        return 0;
    }
    /* Tables are in the image, but not in its data, where a signal stack may be. */
    bool in_tables = view->image && ms_range_holds(view->image->range, address) &&
                     !ms_range_holds(view->image->data, address);
    *value = address;
    if (view->stack && !in_tables)
        return ms_peek(view->stack, address, value, sizeof(*value)) ||
                       (view->stopped && ms_ptrace_read_word(view->stopped, address, value))
                   ? 0
                   : -UNW_EINVAL;
    if (view->image && ms_range_holds(view->image->range, address) &&
        !ms_peek(view->tables, address, value, sizeof(*value)))
        return -UNW_EINVAL;
    if (view->marks)
        *value = ms_signing_marks_hide(view->marks, address, *value);
    return 0;
}

static int access_reg(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
                      void *argument)
{
    (void)space;
    struct view *view = argument;
    if (write || !ms_regs_have(view->regs, number)) {
        view->lacked_register = true;
        return -UNW_EBADREG;
    }
    *value = view->regs->value[number];
    return 0;
}

/* Finds the search table in the object's .eh_frame_hdr. False if it has none in the usual form. */
static bool find_own_table(struct ms_reader *tables, const struct ms_image *image,
                           unw_dyn_remote_table_info_t *ret)
{
    enum {
        UDATA4 = 0x03,
        SDATA4 = 0x0b,
        DATAREL_SDATA4 = 0x3b
    };
    struct {
        uint8_t version, frame_encoding, count_encoding, table_encoding;
        uint32_t frame, count;
    } header;
    if (!image->unwind_index || !ms_peek(tables, image->unwind_index, &header, sizeof(header)) ||
        header.version != 1 || (header.frame_encoding & 0xf) != SDATA4 ||
        header.count_encoding != UDATA4 || header.table_encoding != DATAREL_SDATA4)
        return false;
    *ret = (unw_dyn_remote_table_info_t){.segbase = image->unwind_index,
                                         .table_data = image->unwind_index + sizeof(header),
                                         .table_len = header.count};
    return true;
}

/* The stock accessor opens the library by its path, which fails in containers and after updates. */
static int find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
                          int need_unwind_info, void *argument)
{
    struct view *view = argument;
    const struct ms_image *image = view->image;
    if (!image)
        return -UNW_ENOINFO;
    unw_dyn_info_t table = {.start_ip = image->range.start,
                            .end_ip = image->range.end,
                            .format = UNW_INFO_FORMAT_REMOTE_TABLE};
    if (view->fdes && view->fdes->count)
        table.u.rti = (unw_dyn_remote_table_info_t){.segbase = image->range.start,
                                                    .table_data = FDE_INDEX_ADDRESS,
                                                    .table_len = view->fdes->count};
    else if (!find_own_table(view->tables, image, &table.u.rti))
        return -UNW_ENOINFO;
    int result = search_unwind_table(space, ip, &table, info, need_unwind_info, argument);
    if (result == 0 && view->marks && need_unwind_info && info->unwind_info)
        ms_signing_marks_find(view->marks, view->tables, info->unwind_info);
    return result;
}

/* libunwind takes unwind information from a pool of its own, and returns it there. */
static void put_unwind_info(unw_addr_space_t space, unw_proc_info_t *info, void *argument)
{
    (void)space;
    (void)info;
    (void)argument;
}

struct ms_unwinder *ms_unwinder_create(void)
{
    unw_accessors_t accessors = _UPT_accessors;
    accessors.access_mem = access_mem;
    accessors.access_reg = access_reg;
    accessors.find_proc_info = find_proc_info;
    accessors.put_unwind_info = put_unwind_info;
    accessors.get_dyn_info_list_addr = ms_unwind_no_dynamic_info;
    accessors.get_proc_name = NULL;

    struct ms_unwinder *unwinder = ms_alloc(sizeof(*unwinder));
    unwinder->space = unw_create_addr_space(&accessors, 0);
    if (!unwinder->space)
        ms_out_of_memory();
    return unwinder;
}

void ms_unwinder_destroy(struct ms_unwinder *unwinder)
{
    if (!unwinder)
        return;
    unw_destroy_addr_space(unwinder->space);
    ms_derived_frames_free(&unwinder->derived);
    free(unwinder);
}

void ms_unwinder_enter_stop(struct ms_unwinder *unwinder, pid_t tid)
{
    unwinder->stopped = ms_ptrace_unwinder_create(tid);
}

void ms_unwinder_leave_stop(struct ms_unwinder *unwinder)
{
    ms_ptrace_unwinder_destroy(ms_steal(unwinder->stopped));
}

/* A pass over the rows of one function's table. */
struct row_search {
    struct ms_unwinder *unwinder;
    struct view view;
    uint64_t pc; /* the row wanted; 0 for the widest */
    struct ms_rule rule;
    size_t rows;
};

/* Measures the frame that @state describes, by applying that to registers that lie far apart. */
static struct ms_function_body measure_frame(struct row_search *search, void *state)
{
    const uint64_t sp = UINT64_C(1) << 60;
    const uint64_t fp = sp / 2;
    struct ms_regs regs = {.known = UINT64_MAX};
    ms_regs_set(&regs, MS_REG_SP, sp);
    ms_regs_set(&regs, MS_REG_FP, fp);
    ms_regs_set(&regs, MS_REG_PC, search->view.regs->value[MS_REG_PC]);
    struct view view = search->view;
    view.regs = &regs;
    view.reads_left = READS_PER_STEP_MAX;

    unw_cursor_t cursor;
    unw_word_t top = 0;
    unw_word_t return_slot = 0;
    if (unw_init_remote(&cursor, search->unwinder->space, &view) == 0 &&
        unw_apply_reg_state(&cursor, state) >= 0) {
        unw_get_reg(&cursor, UNW_REG_SP, &top);
        unw_get_reg(&cursor, UNW_REG_IP, &return_slot);
    }
    return (struct ms_function_body){.frame_size = top - sp <= UINT32_MAX ? top - sp : 0,
                                     .frame_pointer_depth = top - fp <= UINT32_MAX ? top - fp : 0,
                                     .return_depth =
                                         top - return_slot <= UINT32_MAX ? top - return_slot : 0};
}

static int take_row(void *argument, void *state, size_t size, unw_word_t start, unw_word_t end)
{
    struct row_search *search = argument;
    struct ms_rule *rule = &search->rule;
    if (!search->rows++) {
        rule->function.start = start;
        struct ms_function_body entry = measure_frame(search, state);
        rule->in_fragment = entry.frame_size != MS_RETURN_ADDRESS_SIZE || entry.frame_pointer_depth;
    }
    rule->function.end = end;

    struct ms_range range = {start, end};
    if (search->pc ? ms_range_holds(range, search->pc)
                   : end - start > rule->range.end - rule->range.start) {
        rule->range = range;
        rule->state = memcpy(ms_resize(rule->state, size, 1), state, size);
    }
    return 0;
}

static void index_fdes_if_needed(struct ms_modules *modules, struct ms_module *module)
{
    unw_dyn_remote_table_info_t table;
    if (!module->has_built_fdes &&
        !find_own_table(ms_modules_tables(modules), &module->image, &table))
        ms_fde_index_build(ms_modules_binary(modules, module), &module->image, &module->fdes);
    module->has_built_fdes = true;
}

void ms_unwinder_prepare(struct ms_unwinder *unwinder, struct ms_modules *modules)
{
    ms_map_each(entry, &modules->by_start) {
        struct ms_module *module = entry->pointer;
        if (!module->has_image)
            continue;
        index_fdes_if_needed(modules, module);
        ms_derived_frames_prepare(&unwinder->derived, modules, module);
    }
}

static void search_rows(struct row_search *search, struct ms_modules *modules,
                        struct ms_module *module, const struct ms_regs *at)
{
    /* Opening a file can block, so no thread may be waiting for that. */
    if (!search->unwinder->stopped)
        index_fdes_if_needed(modules, module);
    struct ms_signing_marks marks = {0};
    search->view = (struct view){
        .regs = at,
        .marks = MS_SIGNS_RETURN_ADDRESSES ? &marks : NULL,
        .tables = ms_modules_tables(modules),
        .image = &module->image,
        .fdes = &module->fdes,
        .reads_left = READS_PER_LOOKUP_MAX,
    };
    unw_cursor_t cursor;
    if (unw_init_remote(&cursor, search->unwinder->space, &search->view) < 0 ||
        unw_reg_states_iterate(&cursor, take_row, search) < 0)
        free(ms_steal(search->rule.state));
    else
        search->rule.is_signal_return = unw_is_signal_frame(&cursor) > 0;
    search->view.marks = NULL;
    ms_vec_free(&marks.addresses);
}

static struct ms_regs regs_at(uint64_t pc)
{
    struct ms_regs regs = {0};
    ms_regs_set(&regs, MS_REG_PC, pc);
    ms_regs_set(&regs, MS_REG_SP, 0);
    return regs;
}

/*
 * Rules are cached here, not in libunwind, whose cache costs two system calls for each frame and
 * whose unw_step guesses where there is no rule.
 */
static const struct ms_rule *find_rule(struct ms_unwinder *unwinder, struct ms_modules *modules,
                                       struct ms_module *module, uint64_t pc)
{
    if (module->rules.count >= RULES_MAX)
        ms_module_forget_rules(module);
    size_t at = ms_vec_count_up_to(&module->rules, pc);
    if (at && ms_range_holds(module->rules.items[at - 1].range, pc))
        return &module->rules.items[at - 1];

    struct row_search search = {.unwinder = unwinder, .pc = pc};
    struct ms_regs regs = regs_at(pc);
    search_rows(&search, modules, module, &regs);
    if (!search.rule.state)
        search.rule = (struct ms_rule){.range = {pc, pc + 1}};

    at = ms_vec_count_up_to(&module->rules, search.rule.range.start);
    ms_vec_push(&module->rules, search.rule);
    struct ms_rule *place = &module->rules.items[at];
    memmove(place + 1, place, (module->rules.count - 1 - at) * sizeof(*place));
    *place = search.rule;
    return place;
}

bool ms_unwind_describe(struct ms_unwinder *unwinder, struct ms_modules *modules, uint64_t function,
                        struct ms_function_body *ret)
{
    struct ms_module *module = ms_modules_find(modules, function);
    struct row_search search = {.unwinder = unwinder};
    struct ms_regs regs = regs_at(function);
    if (module && module->has_image)
        search_rows(&search, modules, module, &regs);
    ms_autofree void *state = search.rule.state;
    if (!state)
        return false;
    *ret = measure_frame(&search, state);
    ret->function = search.rule.function;
    ret->pc = search.rule.range.start;
    return true;
}

struct walk {
    struct ms_unwinder *unwinder;
    struct ms_unwind_job job;
    struct ms_regs regs; /* where the cursor started */
    struct view view;
    unw_cursor_t cursor;
    bool interrupted; /* the program counter is exact, not a return address */
    bool has_guessed; /* in the last step */
};

static bool start_cursor(struct walk *walk, const struct ms_regs *regs)
{
    walk->regs = *regs;
    return unw_init_remote(&walk->cursor, walk->unwinder->space, &walk->view) == 0;
}

static void read_saved_registers(struct walk *walk, struct ms_native_frame *frame)
{
    for (size_t i = 0; i < MS_CALLEE_SAVED_COUNT; i++) {
        unw_word_t value = 0;
        frame->saved_known |= (unw_get_reg(&walk->cursor, ms_callee_saved[i], &value) == 0) << i;
        frame->saved[i] = value;
    }
    walk->view.lacked_register = false;
}

/* Returns the registers that are known in @frame, which the cursor is at. */
static struct ms_regs registers_at(struct walk *walk, uint64_t pc,
                                   const struct ms_native_frame *frame)
{
    /* Only the frame at which the cursor started has registers that a call does not preserve. */
    bool is_first =
        walk->regs.value[MS_REG_PC] == pc && walk->regs.value[MS_REG_SP] == frame->stack.start;
    struct ms_regs regs = is_first ? walk->regs : (struct ms_regs){0};
    struct ms_native_frame here = {0};
    read_saved_registers(walk, &here);
    for (size_t i = 0; i < MS_CALLEE_SAVED_COUNT; i++) {
        if (here.saved_known >> i & 1)
            ms_regs_set(&regs, ms_callee_saved[i], here.saved[i]);
    }
    ms_regs_set(&regs, MS_REG_PC, pc);
    ms_regs_set(&regs, MS_REG_SP, frame->stack.start);
    return regs;
}

static bool step_over_stub(struct walk *walk, uint64_t pc, struct ms_native_frame *frame)
{
    struct ms_regs regs = registers_at(walk, pc, frame);
    enum ms_stub stub =
        ms_arch_leave_stub(&walk->job.modules->process->reader, walk->job.stack, &regs);
    if (stub == MS_NO_STUB || (stub == MS_STUB_JUMP && !walk->interrupted))
        return false;
    frame->kind = stub == MS_STUB_PERF_TRAMPOLINE ? MS_NATIVE_TRAMPOLINE : MS_NATIVE_CALL;
    walk->interrupted = stub == MS_STUB_SIGNAL_RETURN;
    frame->pc = walk->interrupted ? pc : frame->pc;
    regs.value[MS_REG_PC] = ms_arch_strip_signature(regs.value[MS_REG_PC]);
    return start_cursor(walk, &regs);
}

static bool step_out_of_epilogue(struct walk *walk, uint64_t pc, const struct ms_rule *rule,
                                 const struct ms_native_frame *frame)
{
    struct ms_regs regs = registers_at(walk, pc, frame);
    if (!ms_leave_libffi_call(walk->view.tables, walk->job.stack, rule->range.start, &regs) &&
        !ms_leave_epilogue(walk->view.tables, walk->job.stack, &regs))
        return false;
    walk->interrupted = false;
    return start_cursor(walk, &regs);
}

static bool step_by_derived_table(struct walk *walk, uint64_t pc, struct ms_native_frame *frame)
{
    struct ms_regs regs = registers_at(walk, pc, frame);
    struct ms_regs caller = {0};
    struct ms_derived_query query = {.modules = walk->job.modules,
                                     .module = frame->module,
                                     .stack = walk->job.stack,
                                     .regs = &regs,
                                     .is_interrupted = walk->interrupted,
                                     .may_be_slow = !walk->view.stopped};
    enum ms_derived_step result = ms_derived_frames_step(&walk->unwinder->derived, query, &caller);
    walk->view.lacked_register = result == MS_DERIVED_NEEDS_REGISTER;
    if (result == MS_DERIVED_UNKNOWN || result == MS_DERIVED_NEEDS_REGISTER)
        return false;
    if (result == MS_DERIVED_ROOT) {
        ms_regs_set(&caller, MS_REG_PC, 0);
        ms_regs_set(&caller, MS_REG_SP, frame->stack.start);
    }
    walk->interrupted = result == MS_DERIVED_INTERRUPTED;
    frame->pc = walk->interrupted ? pc : frame->pc;
    return start_cursor(walk, &caller);
}

/*
 * Where a call pushes nothing, the frame pointer leads to the caller's frame pointer and address,
 * but not to its stack pointer. That follows from the caller's own table, if it has one.
 */
static bool guess_by_frame_record(struct walk *walk, const struct ms_regs *frame,
                                  struct ms_regs *ret)
{
    uint64_t address = frame->value[MS_REG_FP];
    uint64_t record[2];
    if (address < frame->value[MS_REG_SP] ||
        !ms_peek(walk->job.stack, address, record, sizeof(record)))
        return false;
    *ret = regs_at(ms_arch_strip_signature(record[1]));
    uint64_t call = ret->value[MS_REG_PC] - 1;
    uint64_t sp = address + sizeof(record);
    struct ms_module *module = ms_modules_find(walk->job.modules, call);
    const struct ms_rule *rule = module && module->has_image
                                     ? find_rule(walk->unwinder, walk->job.modules, module, call)
                                     : NULL;
    if (rule && rule->state) {
        struct row_search search = {.unwinder = walk->unwinder, .view = {.regs = ret}};
        struct ms_function_body body = measure_frame(&search, rule->state);
        sp = body.frame_size ? record[0] + sizeof(*record) + body.return_depth - body.frame_size
                             : sp;
    }
    ms_regs_set(ret, MS_REG_FP, record[0]);
    ms_regs_set(ret, MS_REG_SP, sp);
    return sp > address;
}

static bool step_by_guess(struct walk *walk, uint64_t pc, const struct ms_native_frame *frame)
{
    struct ms_regs regs = {0};
    struct ms_regs caller;
    unw_word_t frame_pointer;
    if (!walk->view.stopped || unw_get_reg(&walk->cursor, MS_REG_FP, &frame_pointer) < 0)
        return false;
    ms_regs_set(&regs, MS_REG_PC, pc);
    ms_regs_set(&regs, MS_REG_SP, frame->stack.start);
    ms_regs_set(&regs, MS_REG_FP, frame_pointer);
    walk->interrupted = false;
    walk->has_guessed =
        (MS_HAS_LINK_REGISTER ? guess_by_frame_record(walk, &regs, &caller)
                              : ms_ptrace_guess_caller(walk->view.stopped, &regs, &caller)) &&
        caller.value[MS_REG_PC] && start_cursor(walk, &caller);
    return walk->has_guessed;
}

/* Describes the cursor's frame and moves to its caller. */
static bool step(struct walk *walk, uint64_t pc, struct ms_native_frame *frame)
{
    struct ms_module *module = frame->module;
    ms_modules_note_use(walk->job.modules, module);
    walk->view.image = module->has_image ? &module->image : NULL;
    walk->view.reads_left = READS_PER_STEP_MAX;
    const struct ms_rule *rule =
        module->has_image ? find_rule(walk->unwinder, walk->job.modules, module, frame->pc) : NULL;
    if (!rule || !rule->state)
        return step_over_stub(walk, pc, frame) || step_by_derived_table(walk, pc, frame) ||
               step_by_guess(walk, pc, frame);

    frame->function = rule->function;
    frame->in_fragment = rule->in_fragment;
    if (ms_range_holds(walk->job.registers_in, frame->pc) ||
        (walk->job.registers_in.end && rule->in_fragment))
        read_saved_registers(walk, frame);
    if (MS_HAS_LINK_REGISTER && walk->interrupted && step_out_of_epilogue(walk, pc, rule, frame))
        return true;
    /* The kernel returns to the start of this code, not after a call. */
    if (rule->is_signal_return)
        frame->pc = pc;
    walk->interrupted = rule->is_signal_return;
    return unw_apply_reg_state(&walk->cursor, rule->state) >= 0;
}

enum ms_unwind_end ms_unwind(struct ms_unwinder *unwinder, struct ms_unwind_job job,
                             const struct ms_regs *regs, ms_native_frames *frames)
{
    struct walk walk = {.unwinder = unwinder, .job = job, .interrupted = true};
    walk.view = (struct view){.regs = &walk.regs,
                              .stack = job.stack,
                              .tables = ms_modules_tables(job.modules),
                              .stopped = unwinder->stopped};
    if (!start_cursor(&walk, regs))
        return MS_UNWIND_NEEDS_REGISTER;

    unw_word_t pc = regs->value[MS_REG_PC];
    unw_word_t sp = regs->value[MS_REG_SP];
    while (frames->count < FRAMES_MAX) {
        struct ms_native_frame frame = {.pc = pc - !walk.interrupted, .stack = {sp, sp}};
        frame.module = ms_modules_find(job.modules, frame.pc);
        if (!frame.module)
            return MS_UNWIND_UNKNOWN_CODE;

        bool stepped = step(&walk, pc, &frame) && unw_get_reg(&walk.cursor, UNW_REG_IP, &pc) == 0 &&
                       unw_get_reg(&walk.cursor, UNW_REG_SP, &sp) == 0;
        pc = ms_arch_strip_signature(pc);
        /* Only a signal handler can be on another stack than its caller. */
        stepped = stepped && (sp >= frame.stack.start || walk.interrupted);
        if (stepped && !walk.interrupted && !walk.has_guessed)
            frame.stack.end = sp;
        ms_vec_push(frames, frame);
        if (walk.has_guessed)
            ms_vec_push(frames, (struct ms_native_frame){.kind = MS_NATIVE_GAP});
        walk.has_guessed = false;
        if (!stepped)
            return walk.view.lacked_register ? MS_UNWIND_NEEDS_REGISTER : MS_UNWIND_LOST;
        if (!pc)
            return MS_UNWIND_COMPLETE;
    }
    return MS_UNWIND_TOO_DEEP;
}
