/*
 * Reads the arrays, dtypes and scalars of numpy 1 and 2, for repr.c, pandas.c and torch.c. The
 * ms_add_* functions that return a bool return false, and add nothing, for any other object.
 */
#pragma once

#include "memspy/base/buffer.h"
#include "memspy/python/type.h"

/* numpy's own limit. */
#define MS_DIMENSIONS_MAX 64

struct ms_dimensions {
    size_t count;
    int64_t sizes[MS_DIMENSIONS_MAX];
};

/* Reads @count sizes at @address. Returns false if they are too many, or one is negative. */
bool ms_dimensions_read(struct ms_reader *reader, uint64_t address, uint64_t count,
                        struct ms_dimensions *ret);
/* Adds them as a tuple. */
void ms_add_dimensions(ms_buffer *out, const struct ms_dimensions *dimensions);

struct ms_numpy_array {
    struct ms_dimensions shape;
    uint64_t dtype;
};

bool ms_numpy_array_read(struct ms_object_reader *object_reader, uint64_t object,
                         struct ms_numpy_array *ret);
/* Adds "<numpy.ndarray shape=(3, 4) dtype=float64>". */
bool ms_add_numpy_array(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t object);

/* Adds what str() gives for @dtype. A record's offsets and a StringDType's options are left out. */
bool ms_add_numpy_dtype(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t dtype);

/* The unit of a datetime64 or a timedelta64, as numpy stores it. */
struct ms_numpy_unit {
    uint32_t base;
    int32_t multiple;
};

/* Returns "ns" and the like, "" for the generic unit, or NULL if @unit is invalid. */
const char *ms_numpy_unit_name(struct ms_numpy_unit unit);

/* Adds a bool, number or time as numpy 2 prints it: "np.float32(1.5)". */
bool ms_add_numpy_scalar(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t object);
/* Returns the "np." that numpy 2 prints before the name of @type, or "" if it is not numpy's. */
const char *ms_numpy_prefix(struct ms_objects objects, const struct ms_type *type);
