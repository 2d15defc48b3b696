/* Finds the CPython runtime in a process, and which release it is. For sample/ and cli/survey.c. */
#pragma once

#include "memspy/python/layout.h"
#include "memspy/target/image.h"

struct ms_runtime {
    struct ms_version version;
    struct ms_layout layout;
    uint64_t address;       /* of _PyRuntime */
    uint64_t evaluator;     /* of _PyEval_EvalFrameDefault, or 0 if unknown */
    uint64_t import_locker; /* of _PyImport_AcquireLock, or 0 if unknown */
    struct ms_range code;   /* the image that holds the interpreter */
    struct ms_range data;   /* its writable part */
};

/*
 * Fails with MS_ERR_NOT_PYTHON, with MS_ERR_NOT_RUNNING while the interpreter starts or shuts
 * down, or with MS_ERR_UNSUPPORTED and the name of what was found.
 */
int ms_runtime_find(struct ms_reader *reader, const struct ms_maps *maps, struct ms_runtime *ret,
                    struct ms_error *err);
/* Whether the runtime is gone, or has begun to shut down and so to free everything. */
bool ms_runtime_is_ending(struct ms_reader *reader, const struct ms_runtime *runtime);
