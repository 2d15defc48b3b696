#include "memspy/python/runtime.h"

#include <string.h>

#include "memspy/base/text.h"
#include "memspy/python/object.h"
#include "memspy/python/version.h"
#include "memspy/target/arch.h"

#define DATA_SIZE_MAX ((size_t)64 << 20)
#define EVALUATOR "_PyEval_EvalFrameDefault"

struct candidate {
    struct ms_reader *reader;
    struct ms_image image;
    struct ms_exports exports;
    char *data; /* a copy of the writable segments, made on first need */
    size_t data_size;
};

static uint64_t exported(const struct candidate *candidate, const char *name)
{
    uint64_t value = ms_exports_find(&candidate->exports, name);
    return value ? value + candidate->image.bias : 0;
}

static void copy_data(struct candidate *candidate)
{
    if (candidate->data)
        return;
    struct ms_range data = candidate->image.data;
    candidate->data_size = MS_MIN(data.end - data.start, DATA_SIZE_MAX);
    candidate->data = ms_alloc(candidate->data_size);
    ms_copy_readable(candidate->reader, data.start, candidate->data, candidate->data_size);
}

static bool find_version(struct candidate *candidate, uint64_t runtime, struct ms_version *ret)
{
    if (runtime && ms_version_published(candidate->reader, runtime, ret))
        return true;

    uint32_t hex;
    uint64_t constant = exported(candidate, "Py_Version");
    if (constant && ms_peek(candidate->reader, constant, &hex, sizeof(hex))) {
        *ret = ms_version_from_hex(hex, false);
        return true;
    }
    copy_data(candidate);
    return ms_version_in_data(candidate->data, candidate->data_size, ret);
}

/* Returns the first interpreter from @interpreter on whose thread state points back at it, or 0. */
static uint64_t linked_interpreter(struct ms_objects objects, uint64_t interpreter)
{
    const struct ms_layout *layout = objects.layout;
    for (int tries = 0; interpreter && tries < 64; tries++) {
        uint64_t state = ms_object_word(objects, interpreter + layout->interpreter_states);
        if (state && ms_object_word(objects, state + layout->state_interpreter) == interpreter)
            return interpreter;
        interpreter = ms_object_word(objects, interpreter + layout->interpreter_next);
    }
    return 0;
}

static uint64_t scan_for_cookie(struct candidate *candidate)
{
    copy_data(candidate);
    const char *end = candidate->data + candidate->data_size;
    for (const char *at = candidate->data;
         (at = memmem(at, (size_t)(end - at), MS_OFFSETS_COOKIE, strlen(MS_OFFSETS_COOKIE)));
         at++) {
        struct ms_version version;
        uint64_t address = candidate->image.data.start + (uint64_t)(at - candidate->data);
        if (ms_version_published(candidate->reader, address, &version))
            return address;
    }
    return 0;
}

/*
 * Finds _PyRuntime before 3.13, when it has no cookie, by three adjacent fields: the head of the
 * interpreter list, the main interpreter, whose id is 0, and the next id.
 */
static uint64_t scan_for_interpreters(struct candidate *candidate, const struct ms_layout *layout)
{
    struct ms_objects objects = {.reader = candidate->reader, .layout = layout};
    uint64_t start = candidate->image.data.start;
    copy_data(candidate);
    for (size_t at = -start % 8; at + 24 <= candidate->data_size; at += 8) {
        struct {
            uint64_t head, main, next_id;
        } list;
        memcpy(&list, candidate->data + at, sizeof(list));
        if (list.head >= MS_PAGE_SIZE && list.next_id && list.next_id <= UINT16_MAX &&
            (list.next_id > 1 || list.head == list.main) &&
            linked_interpreter(objects, list.main) == list.main && list.main &&
            ms_object_word(objects, list.main + layout->interpreter_id) == 0 &&
            linked_interpreter(objects, list.head))
            return start + at - (uint64_t)layout->runtime_interpreters;
    }
    return 0;
}

static int check_running(struct ms_reader *reader, struct ms_runtime *runtime, struct ms_error *err)
{
    const struct ms_layout *layout = &runtime->layout;
    struct ms_objects objects = {.reader = reader, .layout = layout};
    uint64_t head = ms_object_word(objects, runtime->address + layout->runtime_interpreters);
    uint64_t interpreter = linked_interpreter(objects, head);
    uint64_t modules =
        interpreter ? ms_object_word(objects, interpreter + layout->interpreter_modules) : 0;
    if (!interpreter)
        return ms_fail(err, MS_ERR_NOT_RUNNING,
                       "Python %s is loaded but not running: it has not started yet, has shut "
                       "down, or has a layout that memspy does not know",
                       runtime->version.text);

    /* Builds with Py_TRACE_REFS, among others, have another object header. */
    if (modules && !ms_object_is(objects, modules, MS_TYPE_IS_DICT) &&
        ms_object_word(objects, interpreter + layout->interpreter_modules) == modules &&
        !ms_type_is_named(objects, ms_object_word(objects, modules + layout->object_type),
                          "NoneType"))
        return ms_fail(err, MS_ERR_UNSUPPORTED,
                       "this build of Python %s has an object layout that memspy does not know",
                       runtime->version.text);
    if (!runtime->evaluator && ms_has(layout->interpreter_evaluator))
        runtime->evaluator = ms_object_word(objects, interpreter + layout->interpreter_evaluator);
    return 0;
}

/* Checks one image for a running CPython. With @by_content, it scans data instead of symbols. */
static int examine(struct candidate *candidate, bool by_content, struct ms_runtime *ret,
                   struct ms_error *err)
{
    if (exported(candidate, "pypy_setup_home") || exported(candidate, "PyPy_GetVersion"))
        return ms_fail(err, MS_ERR_UNSUPPORTED, "PyPy is not supported: memspy reads CPython");

    *ret = (struct ms_runtime){
        .address = by_content ? scan_for_cookie(candidate) : exported(candidate, "_PyRuntime"),
        .evaluator = exported(candidate, EVALUATOR),
        .import_locker = exported(candidate, "_PyImport_AcquireLock"),
        .code = candidate->image.range,
        .data = candidate->image.data,
    };
    bool looks_like_python = ret->address || exported(candidate, "Py_GetVersion");
    if (!looks_like_python && !by_content)
        return ms_fail(err, MS_ERR_NOT_PYTHON, "no interpreter");
    if (!find_version(candidate, ret->address, &ret->version))
        return ms_fail(err, looks_like_python ? MS_ERR_NOT_RUNNING : MS_ERR_NOT_PYTHON,
                       "Python is loaded but has not started yet");
    if (ms_layout_resolve(&ret->version, candidate->reader, ret->address, &ret->layout, err) < 0) {
        /* Any program may hold text that reads like a version. */
        if (!looks_like_python || err->kind == MS_ERR_TORN)
            err->kind = MS_ERR_NOT_PYTHON;
        return -1;
    }
    if (!ret->address)
        ret->address = scan_for_interpreters(candidate, &ret->layout);
    if (!ret->address)
        return ms_fail(err, MS_ERR_NOT_PYTHON, "no interpreter");
    return check_running(candidate->reader, ret, err);
}

/*
 * Finds the image with the evaluator. It may not be the one with _PyRuntime: an executable that
 * refers to that symbol gets it by a copy relocation.
 */
static void find_evaluator(struct ms_reader *reader, const struct ms_maps *maps,
                           struct ms_runtime *runtime)
{
    ms_vec_each(mapping, &maps->mappings) {
        struct candidate candidate = {0};
        if (runtime->evaluator ? !ms_range_holds((struct ms_range){mapping->start, mapping->end},
                                                 runtime->evaluator)
                               : !strstr(ms_basename(mapping->path), "python"))
            continue;
        if (!ms_image_locate(reader, maps, mapping, &candidate.image))
            continue;
        if (!runtime->evaluator) {
            candidate.exports = ms_exports_read(reader, &candidate.image);
            runtime->evaluator = exported(&candidate, EVALUATOR);
            ms_exports_free(&candidate.exports);
        }
        if (runtime->evaluator) {
            runtime->code = candidate.image.range;
            runtime->data = candidate.image.data;
            return;
        }
    }
}

int ms_runtime_find(struct ms_reader *reader, const struct ms_maps *maps, struct ms_runtime *ret,
                    struct ms_error *err)
{
    /* Cheapest and likeliest first. */
    static const struct {
        bool named_python;
        bool by_content;
    } passes[] = {{true, false}, {false, false}, {true, true}, {false, true}};

    ms_error_set(err, MS_ERR_NOT_PYTHON, "no interpreter is loaded");
    for (size_t pass = 0; pass < MS_COUNT(passes); pass++) {
        if (passes[pass].by_content && err->kind != MS_ERR_NOT_PYTHON)
            break;
        ms_vec_each(mapping, &maps->mappings) {
            struct candidate candidate = {.reader = reader};
            const char *name = ms_basename(mapping->path);
            bool named_python = ms_starts_with(name, "python") || ms_starts_with(name, "libpython");
            if (named_python != passes[pass].named_python ||
                !ms_image_locate(candidate.reader, maps, mapping, &candidate.image))
                continue;

            struct ms_error problem;
            if (!passes[pass].by_content)
                candidate.exports = ms_exports_read(candidate.reader, &candidate.image);
            int result = examine(&candidate, passes[pass].by_content, ret, &problem);
            ms_exports_free(&candidate.exports);
            free(candidate.data);
            if (result == 0) {
                find_evaluator(candidate.reader, maps, ret);
                return 0;
            }
            /* Another copy of Python in the process may be running, so keep searching. */
            if (problem.kind != MS_ERR_NOT_PYTHON && err->kind != MS_ERR_UNSUPPORTED)
                *err = problem;
        }
    }
    return -1;
}

bool ms_runtime_is_ending(struct ms_reader *reader, const struct ms_runtime *runtime)
{
    uint64_t state;
    return !ms_peek(reader, runtime->address + runtime->layout.runtime_finalizing, &state,
                    sizeof(state)) ||
           state;
}
