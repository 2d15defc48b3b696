#include "memspy/python/uuid.h"

#include <inttypes.h>

#define UUID_BITS 128
#define DIGITS_MAX (UUID_BITS / MS_INT_DIGIT_BITS + 1)

/* Returns false unless @number is an int from 0 to 2**128 - 1. */
static bool read_halves(struct ms_objects objects, uint64_t number, uint64_t *high, uint64_t *low)
{
    uint64_t count = (uint64_t)ms_int_size(objects, number);
    uint32_t digits[DIGITS_MAX] = {0};
    if (!ms_object_is(objects, number, MS_TYPE_IS_INT) || count > DIGITS_MAX ||
        !ms_peek(objects.reader, number + objects.layout->int_digits, digits,
                 count * sizeof(*digits)) ||
        digits[DIGITS_MAX - 1] >> UUID_BITS % MS_INT_DIGIT_BITS)
        return false;
    *high = *low = 0;
    for (size_t i = DIGITS_MAX; i-- > 0;) {
        *high = *high << MS_INT_DIGIT_BITS | *low >> (64 - MS_INT_DIGIT_BITS);
        *low = *low << MS_INT_DIGIT_BITS | digits[i];
    }
    return true;
}

bool ms_add_uuid(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t object)
{
    const struct ms_type *type = ms_object_reader_type_of(object_reader, object);
    uint64_t high;
    uint64_t low;
    if (!type || !ms_is_instance(object_reader, object, "uuid.UUID") ||
        !ms_member_offset(type, "int") ||
        !read_halves(object_reader->objects, ms_attribute(object_reader, object, "int"), &high,
                     &low))
        return false;
    ms_buffer_add_format(out, "%s('%08x-%04x-%04x-%04x-%012" PRIx64 "')", type->short_name,
                         (uint32_t)(high >> 32), (uint16_t)(high >> 16), (uint16_t)high,
                         (uint16_t)(low >> 48), low << 16 >> 16);
    return true;
}
