#include "memspy/python/lines.h"

/* Lines are summed as unsigned, so that a damaged table wraps instead of overflowing. */
static void start_line(ms_line_index *index, uint64_t offset, uint32_t line)
{
    int value = line <= INT32_MAX ? (int)line : 0;
    if (index->count && ms_vec_last(index)->offset == offset)
        index->count--;
    if (!index->count || ms_vec_last(index)->line != value)
        ms_vec_push(index, (struct ms_line_start){.offset = offset, .line = value});
}

static void decode_steps(const uint8_t *table, size_t size, uint32_t line, ms_line_index *index)
{
    uint64_t offset = 0;
    start_line(index, 0, line);
    for (size_t at = 0; at + 1 < size; at += 2) {
        offset += table[at];
        line += (uint32_t)(int8_t)table[at + 1];
        start_line(index, offset, line);
    }
}

static void decode_ranges(const uint8_t *table, size_t size, uint32_t line, ms_line_index *index)
{
    uint64_t offset = 0;
    for (size_t at = 0; at + 1 < size; at += 2) {
        int8_t step = (int8_t)table[at + 1];
        bool has_line = step != INT8_MIN;
        line += has_line ? (uint32_t)step : 0;
        start_line(index, offset, has_line ? line : 0);
        offset += table[at];
    }
    start_line(index, offset, 0);
}

static uint32_t signed_varint(const uint8_t *bytes, const uint8_t *end)
{
    uint32_t value = 0;
    for (unsigned shift = 0; bytes < end && shift < 32; shift += 6) {
        value |= (uint32_t)(*bytes & 0x3f) << shift;
        if (!(*bytes++ & 0x40))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

static void decode_locations(const uint8_t *table, size_t size, uint32_t line, ms_line_index *index)
{
    enum {
        RECORD_START = 0x80,
        ONE_LINE = 10,
        NO_COLUMNS = 13,
        NO_LOCATION = 15
    };
    uint64_t offset = 0;
    for (size_t at = 0; at < size; at++) {
        if (!(table[at] & RECORD_START))
            continue;
        unsigned kind = table[at] >> 3 & 15;
        if (kind >= NO_COLUMNS && kind != NO_LOCATION)
            line += signed_varint(table + at + 1, table + size);
        else if (kind >= ONE_LINE && kind != NO_LOCATION)
            line += kind - ONE_LINE;
        start_line(index, offset, kind == NO_LOCATION ? 0 : line);
        offset += ((uint64_t)(table[at] & 7) + 1) * 2;
    }
    start_line(index, offset, 0);
}

void ms_lines_decode(enum ms_line_format format, const uint8_t *table, size_t size, int first_line,
                     ms_line_index *ret)
{
    switch (format) {
    case MS_LINES_STEPS:
        decode_steps(table, size, (uint32_t)first_line, ret);
        break;
    case MS_LINES_RANGES:
        decode_ranges(table, size, (uint32_t)first_line, ret);
        break;
    case MS_LINES_LOCATIONS:
        decode_locations(table, size, (uint32_t)first_line, ret);
        break;
    }
}

int ms_lines_find(const ms_line_index *index, uint64_t offset)
{
    size_t count = ms_vec_count_up_to(index, offset);
    return count ? index->items[count - 1].line : 0;
}
