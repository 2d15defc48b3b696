/* Pairs the optional columns of a capture's sizes with their details, for the writer and decoder.
 */
#pragma once

#include "memspy/sample/sizes.h"
#include "profile/capture.pb-c.h"

struct ms_size_column {
    size_t *count;
    uint64_t **values;
    uint64_t *detail;
};

struct ms_size_columns {
    struct ms_size_column each[6];
};

#define MS_SIZE_COLUMN(name)                                                        \
    {                                                                               \
        .count = &table->n_##name, .values = &table->name, .detail = &details->name \
    }

static inline struct ms_size_columns ms_size_columns_of(MsPb__Sizes *table,
                                                        struct ms_size_details *details)
{
    return (struct ms_size_columns){.each = {MS_SIZE_COLUMN(files), MS_SIZE_COLUMN(swapped),
                                             MS_SIZE_COLUMN(overlap), MS_SIZE_COLUMN(copied),
                                             MS_SIZE_COLUMN(limit), MS_SIZE_COLUMN(room)}};
}
