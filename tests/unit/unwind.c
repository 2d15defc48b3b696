/* Compares memspy's unwinder with libunwind-ptrace as it comes, on a real Python's threads. */
#include "memspy/native/unwind.h"

#include <libunwind-ptrace.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "suites.h"

#define ROUNDS 60
#define THREADS 4
#define DEPTH_MIN 10

static const char program[] =
    "import json, os, re, threading, zlib\n"
    "def nest(depth, work):\n"
    "    return list(map(lambda _: nest(depth - 1, work), [0])) if depth else work()\n"
    "def repeat(work):\n"
    "    while True: nest(5, work)\n"
    "text = json.dumps([{'id': n} for n in range(300)])\n"
    "for work in [lambda: sorted(json.loads(text), key=repr), lambda: zlib.compress(text.encode() "
    "* 9),\n"
    "             lambda: re.sub('[0-9]+', lambda found: found[0] * 2, text)]:\n"
    "    threading.Thread(target=repeat, args=[work]).start()\n"
    "os.write(1, b'.')\n"
    "nest(5, threading.Event().wait)\n";

static pid_t start_python(void)
{
    int ready[2];
    ck_assert_int_eq(pipe(ready), 0);
    pid_t child = fork();
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ready[1], STDOUT_FILENO);
        execl("/usr/bin/python3", "python3", "-I", "-c", program, NULL);
        _exit(1);
    }
    close(ready[1]);
    ck_assert_int_eq(read(ready[0], &(char){0}, 1), 1);
    close(ready[0]);
    return child;
}

static void assert_same_frames(unw_addr_space_t stock, pid_t tid, const ms_native_frames *frames)
{
    unw_cursor_t cursor;
    void *context = _UPT_create(tid);
    ck_assert_int_eq(unw_init_remote(&cursor, stock, context), 0);
    for (size_t i = 0; i < frames->count; i++) {
        unw_word_t pc;
        unw_word_t sp;
        unw_get_reg(&cursor, UNW_REG_IP, &pc);
        unw_get_reg(&cursor, UNW_REG_SP, &sp);
#ifdef __aarch64__
        /* memspy shows a thread after the call that the kernel has put it back on. */
        if (!i && (uint32_t)ptrace(PTRACE_PEEKTEXT, tid, pc, NULL) == MS_SVC_INSTRUCTION)
            pc += MS_INSTRUCTION_SIZE;
#endif
        ck_assert_uint_eq(frames->items[i].pc, pc - (i > 0));
        ck_assert_uint_eq(frames->items[i].stack.start, sp);
        ck_assert_int_eq(unw_step(&cursor) > 0, i + 1 < frames->count);
    }
    _UPT_destroy(context);
}

/* Returns the number of frames that were compared. */
static size_t compare_thread(struct ms_unwinder *unwinder, unw_addr_space_t stock,
                             struct ms_modules *modules, pid_t tid)
{
    struct ms_regs regs;
    struct ms_syscall call;
    ms_native_frames frames = {0};
    ck_assert_int_eq(ptrace(PTRACE_SEIZE, tid, NULL, NULL), 0);
    ck_assert_int_eq(ptrace(PTRACE_INTERRUPT, tid, NULL, NULL), 0);
    ck_assert_int_eq(waitpid(tid, NULL, __WALL), tid);
    ck_assert_int_eq(ms_arch_read_stopped(tid, &regs, &call), 0);

    struct ms_unwind_job job = {.modules = modules, .stack = &modules->process->reader};
    enum ms_unwind_end end = ms_unwind(unwinder, job, &regs, &frames);
    ck_assert_int_eq(end, MS_UNWIND_COMPLETE);
    /* The stock unwinder reads tables from files, and the vDSO has none. */
    size_t count = frames.items[0].module->mapping.inode ? frames.count : 0;
    if (count)
        assert_same_frames(stock, tid, &frames);
    ms_vec_free(&frames);
    ck_assert_int_eq(ptrace(PTRACE_DETACH, tid, NULL, NULL), 0);
    return count;
}

START_TEST(every_frame_is_the_stock_unwinders)
{
    struct ms_error err;
    struct ms_process process;
    struct ms_maps maps = {0};
    struct ms_modules modules;
    ms_pid_list threads = {0};
    pid_t child = start_python();
    ck_assert_int_eq(ms_process_open(&process, child, &err), 0);
    ck_assert_int_eq(ms_maps_read(&maps, &process, &err), 0);
    ms_modules_init(&modules, &process, NULL, &maps, true);
    ms_process_list_threads(&process, &threads);
    ck_assert_uint_eq(threads.count, THREADS);

    struct ms_unwinder *unwinder = ms_unwinder_create();
    unw_addr_space_t stock = unw_create_addr_space(&_UPT_accessors, 0);
    size_t compared = 0;
    for (int round = 0; round < ROUNDS; round++) {
        ms_sleep(MS_MILLISECOND);
        ms_vec_each(tid, &threads)
            compared += compare_thread(unwinder, stock, &modules, *tid);
    }
    ck_assert_uint_ge(compared, (size_t)ROUNDS * THREADS * DEPTH_MIN);

    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    unw_destroy_addr_space(stock);
    ms_unwinder_destroy(unwinder);
    ms_vec_free(&threads);
    ms_modules_deinit(&modules);
    ms_process_close(&process);
}
END_TEST

Suite *unwind_suite(void)
{
    return SUITE_OF("unwind", every_frame_is_the_stock_unwinders);
}
