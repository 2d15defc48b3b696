/* Formats the datetime module's objects for repr.c. Implements part of literal.h. */
#include "memspy/python/literal.h"

/* Reads the fields after the object's hash. No public header has these structs' fields. */
static bool read_fields(struct ms_objects objects, uint64_t address, void *ret, size_t size)
{
    return ms_peek(objects.reader, address + objects.layout->object_size + sizeof(uint64_t), ret,
                   size);
}

/* @data has an hour, a minute, a second, and three bytes of microseconds. */
static void add_clock(ms_buffer *out, const uint8_t data[6], bool has_zone)
{
    unsigned microseconds = (unsigned)(data[3] << 16 | data[4] << 8 | data[5]);
    ms_buffer_add_format(out, "%d, %d", data[0], data[1]);
    if (data[2] || microseconds)
        ms_buffer_add_format(out, ", %d", data[2]);
    if (microseconds)
        ms_buffer_add_format(out, ", %u", microseconds);
    ms_buffer_add_text(out, has_zone ? ", tzinfo=..." : "");
}

static bool add_duration(ms_buffer *out, struct ms_objects objects, uint64_t address)
{
    static const char *const names[] = {"days", "seconds", "microseconds"};
    int32_t parts[MS_COUNT(names)];
    size_t start = out->count;
    if (!read_fields(objects, address, parts, sizeof(parts)))
        return false;
    for (size_t i = 0; i < MS_COUNT(parts); i++) {
        if (parts[i])
            ms_buffer_add_format(out, "%s%s=%d", out->count > start ? ", " : "", names[i],
                                 parts[i]);
    }
    ms_buffer_add_text(out, out->count > start ? "" : "0");
    return true;
}

bool ms_add_time_arguments(ms_buffer *out, struct ms_objects objects, uint64_t address,
                           enum ms_kind kind)
{
    enum {
        DATE_SIZE = 4,
        CLOCK_SIZE = 6
    };
    if (kind == MS_KIND_TIMEDELTA)
        return add_duration(out, objects, address);
    size_t date_size = kind == MS_KIND_TIME ? 0 : DATE_SIZE;
    struct {
        uint8_t has_zone;
        uint8_t data[DATE_SIZE + CLOCK_SIZE];
    } fields;
    if (!read_fields(objects, address, &fields,
                     1 + date_size + (kind == MS_KIND_DATE ? 0 : CLOCK_SIZE)))
        return false;
    if (date_size)
        ms_buffer_add_format(out, "%d, %d, %d%s", fields.data[0] << 8 | fields.data[1],
                             fields.data[2], fields.data[3], kind == MS_KIND_DATE ? "" : ", ");
    if (kind != MS_KIND_DATE)
        add_clock(out, fields.data + date_size, fields.has_zone);
    return true;
}
