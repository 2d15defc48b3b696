#include "memspy/python/object.h"

#include <inttypes.h>
#include <string.h>

#include "memspy/base/text.h"

/* Longer strs are cut at this many characters. */
#define STR_LENGTH_MAX 4096
/* A freed block starts with a link to the next, which is larger than any count. */
#define REFERENCE_COUNT_MAX UINT32_MAX

uint64_t ms_object_word(struct ms_objects objects, uint64_t address)
{
    uint64_t word;
    struct ms_reader *reader = objects.reader;
    const void *lent = reader->lend ? reader->lend(reader, address, sizeof(word)) : NULL;
    if (lent) {
        memcpy(&word, lent, sizeof(word));
        return word;
    }
    return ms_peek(reader, address, &word, sizeof(word)) ? word : 0;
}

uint64_t ms_object_field(struct ms_objects objects, uint64_t object, int64_t offset)
{
    return object && ms_has(offset) ? ms_object_word(objects, object + offset) : 0;
}

uint64_t ms_object_slot(struct ms_objects objects, uint64_t object, unsigned number)
{
    return ms_object_field(objects, object, objects.layout->object_size + (int64_t)number * 8);
}

bool ms_object_is_alive(struct ms_objects objects, uint64_t object)
{
    const struct ms_layout *layout = objects.layout;
    if (ms_has(layout->object_local_count))
        return (uint32_t)ms_object_field(objects, object, layout->object_local_count) ||
               ms_object_field(objects, object, layout->object_shared_count) >> 2;
    return ms_object_field(objects, object, 0) - 1 < REFERENCE_COUNT_MAX;
}

bool ms_object_is(struct ms_objects objects, uint64_t object, uint64_t flag)
{
    uint64_t type = object ? ms_object_word(objects, object + objects.layout->object_type) : 0;
    return type && (ms_object_word(objects, type + objects.layout->type_flags) & flag);
}

bool ms_type_is_named(struct ms_objects objects, uint64_t type, const char *name)
{
    char text[32];
    size_t size = strlen(name) + 1;
    uint64_t address = ms_object_word(objects, type + objects.layout->type_name);
    return size <= sizeof(text) && ms_peek(objects.reader, address, text, size) &&
           memcmp(text, name, size) == 0;
}

static char *to_utf8(const uint8_t *characters, size_t length, size_t width, bool cut)
{
    char *text = ms_alloc(length * 4 + sizeof("..."));
    char *out = text;
    for (size_t i = 0; i < length; i++) {
        uint32_t code_point = 0;
        memcpy(&code_point, characters + i * width, width);
        if (code_point >= 0xdc80 && code_point <= 0xdcff)
            *out++ = (char)(code_point & 0xff);
        else if (code_point == 0)
            out = stpcpy(out, "\\x00");
        else
            out += ms_utf8_encode(code_point > 0x10ffff ? 0xfffd : code_point, out);
    }
    if (cut)
        memcpy(out, "...", sizeof("..."));
    return ms_resize(text, strlen(text) + 1, 1);
}

int ms_str_locate(struct ms_objects objects, uint64_t address, struct ms_str *ret,
                  struct ms_error *err)
{
    const struct ms_layout *layout = objects.layout;
    struct ms_record header;
    if (ms_record_read(objects.reader, address,
                       MS_LAST_FIELD(layout->str_length, layout->str_state), &header, err) < 0)
        return -1;

    uint32_t state = (uint32_t)ms_record_i32(&header, layout->str_state);
    size_t width = state >> layout->str_kind_shift & 7;
    uint64_t length = ms_record_u64(&header, layout->str_length);
    if ((width != 1 && width != 2 && width != 4) || length > INT32_MAX ||
        !ms_object_is(objects, address, MS_TYPE_IS_STR))
        return ms_fail(err, MS_ERR_TORN, "no string at 0x%" PRIx64, address);

    uint64_t data = address + layout->str_data;
    if (!(state >> layout->str_compact_shift & 1))
        data = ms_object_word(objects, data);
    else if (state >> layout->str_ascii_shift & 1)
        data = address + layout->str_ascii_data;
    *ret = (struct ms_str){.data = data, .length = length, .width = width};
    return 0;
}

int ms_str_read(struct ms_objects objects, uint64_t address, char **ret, struct ms_span *where,
                struct ms_error *err)
{
    struct ms_str str;
    if (ms_str_locate(objects, address, &str, err) < 0)
        return -1;
    uint8_t characters[STR_LENGTH_MAX * 4];
    size_t kept = MS_MIN(str.length, STR_LENGTH_MAX);
    if (ms_read(objects.reader, str.data, characters, kept * str.width, err) < 0)
        return -1;
    if (where)
        *where = (struct ms_span){.address = str.data, .size = (kept + 1) * str.width};
    *ret = to_utf8(characters, kept, str.width, kept < str.length);
    return 0;
}

char *ms_str_text(struct ms_objects objects, uint64_t address)
{
    char *text;
    struct ms_error ignored;
    return address && ms_str_read(objects, address, &text, NULL, &ignored) == 0 ? text : NULL;
}

bool ms_str_equals(struct ms_objects objects, uint64_t address, const char *ascii)
{
    if (ms_object_field(objects, address, objects.layout->str_length) != strlen(ascii))
        return false;
    ms_autofree char *text = ms_str_text(objects, address);
    return text && strcmp(text, ascii) == 0;
}

int64_t ms_int_size(struct ms_objects objects, uint64_t address)
{
    if (!ms_has(objects.layout->int_tag))
        return (int32_t)ms_object_field(objects, address, objects.layout->object_size);
    uint64_t tag = ms_object_field(objects, address, objects.layout->int_tag);
    int64_t count = (int64_t)(tag >> 3 & INT32_MAX);
    return (tag & 3) == 2 ? -count : count;
}

bool ms_int_read(struct ms_objects objects, uint64_t address, uint64_t *ret)
{
    if (!ms_object_is(objects, address, MS_TYPE_IS_INT))
        return false;
    uint64_t count = (uint64_t)ms_int_size(objects, address);
    uint32_t digits[3] = {0};
    if (count > MS_COUNT(digits) ||
        !ms_peek(objects.reader, address + objects.layout->int_digits, digits,
                 count * sizeof(*digits)) ||
        digits[2] >> (64 - 2 * MS_INT_DIGIT_BITS))
        return false;
    *ret = digits[0] | (uint64_t)digits[1] << MS_INT_DIGIT_BITS |
           (uint64_t)digits[2] << 2 * MS_INT_DIGIT_BITS;
    return true;
}
