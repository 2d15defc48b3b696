#include "memspy/analysis/leak_shapes.h"

#include <fnmatch.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"

#define LINES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define TASK_LINES LINES("*create_task(*", "*ensure_future(*")
#define TASK_ADVICE                                                                        \
    "These tasks never end: cancel each one that is no longer needed, such as those that " \
    "asyncio.wait leaves pending."

/*
 * Each pattern is matched against the whole path to the objects that grew, in which each step is
 * followed by its type in angle brackets. The first that matches wins.
 */
static const struct {
    const char *pattern;
    const char *advice;
    const char *const *lines; /* patterns of source lines that would cause it */
} shapes[] = {
    {"(no owner found)*",
     "A C extension takes a reference to each of these and never drops it, so a Py_DECREF is "
     "missing: upgrade it, or report this line."},
    {"(uncollectable cycles)*",
     "These cycles pass through a C type that the collector cannot see into: break them yourself, "
     "or give that type tp_traverse."},
    {"(cycles that await collection)*",
     "This is garbage in cycles, which the collector has not reached: break the cycle, check "
     "gc.isenabled(), or call gc.collect() now and then."},
    {"(native blocks, no owner found)*",
     "C code allocates these blocks and loses them: upgrade that library, or report it with the "
     "stack that --native gives."},
    {"(interned strings)*", "Python 3.12.0 to 3.12.6 never free an interned string, and pathlib "
                            "interns each part of a path: "
                            "upgrade Python, or keep unique names as plain strings."},
    {"*<type>*<functools._lru_cache_wrapper> (lru_cache)*",
     "A cache on a method keeps every instance that it was called on: use cached_property, or "
     "keep a cache in each instance."},
    {"* (lru_cache)*", "This cache keeps every argument and result: give it a small maxsize."},
    {"*.handlers<list>*",
     "A handler is added again and again, and each one also repeats the output: add it once, at "
     "start-up.",
     LINES("*.addHandler(*")},
    {"*.loggerDict<*",
     "logging keeps each logger for ever: use a fixed name, and pass what varies in a "
     "LoggerAdapter.",
     LINES("*getLogger(*[{%+]*", "*getChild(*")},
    {"*.__traceback__<*",
     "A stored exception keeps the variables of every frame in its traceback, which grows each "
     "time that it is raised: store its text, and raise a new one."},
    {"*task \"*", TASK_ADVICE, TASK_LINES},
    {"*._waiters<*<_asyncio.Future>*", TASK_ADVICE, TASK_LINES},
    {"*<torch.Tensor>*",
     "A tensor that requires grad keeps its whole autograd graph: store .item() or .detach(), or "
     "compute under torch.no_grad()."},
    {"*._pointer_type_cache<*",
     "ctypes keeps each type that POINTER() was called on: define the Structure once, outside "
     "the function.",
     LINES("*POINTER(*", "*pointer(*")},
    {"*Gcf*.figs<*", "pyplot keeps each figure until plt.close() is called on it.",
     LINES("*.figure(*", "*.subplots(*")},
    {"*.listeners<*",
     "A listener is added again and again, and none is removed: add it once, at start-up.",
     LINES("*.listen(*", "*listens_for(*")},
    {"*.receivers<*",
     "A receiver is connected again and again: connect it once, or disconnect it afterwards.",
     LINES("*.connect(*", "@receiver(*")},
    {"*.queries_log<*", "Django keeps its queries while DEBUG is on: turn it off."},
    {"*<queue.*Queue>*",
     "More is put into this queue than is taken out: give it a maxsize, so that producers wait.",
     LINES("*.put(*", "*.put_nowait(*")},
    {"*._work_queue<*",
     "Work is submitted faster than the executor does it: limit the futures that are pending.",
     LINES("*.submit(*")},
    {"*weakref.finalize<*",
     "A finalizer that refers to its own object keeps it alive: pass it only what it cleans up.",
     LINES("*finalize(*")},
    {"atexit<*", "atexit keeps each function that is registered, and its object: unregister it.",
     LINES("*atexit.register(*")},
    {MS_PILING_THREADS, "Threads are started and never end; `memspy dump` shows where they wait.",
     LINES("*Thread(*", "*Timer(*", "*Executor(*", "*ThreadPool(*")},
    {MS_PILING_MAPPINGS, "Mappings are made and never closed.",
     LINES("*mmap(*", "*memmap(*", "*SharedMemory(*")},
    {MS_PILING_DESCRIPTORS,
     "Files or sockets are opened and never closed; `ls -l /proc/PID/fd` lists them.",
     LINES("*open(*", "*socket(*", "*mkstemp(*", "*pipe(*", "*connect(*", "*dup(*")},
};

static void write_steps(FILE *out, const struct ms_heap_snapshot *snapshot, uint32_t chain)
{
    MS_VEC(uint32_t) chains = {0};
    for (; chain; chain = snapshot->chains.items[chain].parent)
        ms_vec_push(&chains, chain);
    while (chains.count) {
        const struct ms_chain *link = &snapshot->chains.items[chains.items[--chains.count]];
        fprintf(out, "%s<%s>", link->step, link->type);
    }
    ms_vec_free(&chains);
}

void ms_leak_shape_recognize(const struct ms_heap_snapshot *last, struct ms_cause *cause)
{
    struct ms_text_stream stream;
    FILE *out = ms_text_stream_open(&stream);
    if (cause->path)
        write_steps(out, last, cause->growth.leaf ?: cause->growth.chain);
    else
        fputs(cause->name, out);
    ms_autofree char *steps = ms_text_stream_close(&stream);
    for (size_t i = 0; i < MS_COUNT(shapes) && !cause->advice; i++) {
        if (fnmatch(shapes[i].pattern, steps, 0) != 0)
            continue;
        cause->advice = shapes[i].advice;
        cause->patterns = shapes[i].lines;
    }
}
