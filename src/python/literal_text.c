/* Formats str and bytes literals for repr.c. Implements part of literal.h. */
#include <inttypes.h>
#include <string.h>

#include "memspy/base/text.h"
#include "memspy/python/literal.h"

/*
 * Approximates str.isprintable. Python also escapes unassigned code points, which differ between
 * its releases.
 */
static bool is_printable(uint32_t code_point)
{
    static const uint32_t hidden[][2] = {
        {0, 0x1f},          {0x7f, 0xa0},       {0xad, 0xad},          {0x600, 0x605},
        {0x61c, 0x61c},     {0x6dd, 0x6dd},     {0x70f, 0x70f},        {0x8e2, 0x8e2},
        {0x1680, 0x1680},   {0x180e, 0x180e},   {0x2000, 0x200f},      {0x2028, 0x202f},
        {0x205f, 0x206f},   {0x3000, 0x3000},   {0xd800, 0xf8ff},      {0xfdd0, 0xfdef},
        {0xfeff, 0xfeff},   {0xfff0, 0xfffb},   {0xfffe, 0xffff},      {0x1bca0, 0x1bca3},
        {0x1d173, 0x1d17a}, {0xe0000, 0xe00ff}, {0xe01f0, UINT32_MAX},
    };
    for (size_t i = 0; i < MS_COUNT(hidden) && code_point >= hidden[i][0]; i++) {
        if (code_point <= hidden[i][1])
            return false;
    }
    return true;
}

static void add_character(ms_buffer *out, uint32_t code_point, char quote, bool is_byte)
{
    char encoded[4];
    if (code_point == '\\' || code_point == (uint32_t)quote)
        ms_buffer_add_format(out, "\\%c", (char)code_point);
    else if (code_point == '\n' || code_point == '\r' || code_point == '\t')
        ms_buffer_add_text(out, code_point == '\n' ? "\\n" : code_point == '\r' ? "\\r" : "\\t");
    else if (is_printable(code_point) && !(is_byte && code_point >= 0x80))
        ms_buffer_add(out, encoded, ms_utf8_encode(code_point, encoded));
    else if (code_point <= 0xff)
        ms_buffer_add_format(out, "\\x%02x", code_point);
    else
        ms_buffer_add_format(out, code_point <= 0xffff ? "\\u%04x" : "\\U%08x", code_point);
}

static bool add_quoted(ms_buffer *out, struct ms_reader *reader, struct ms_str str, size_t limit,
                       bool is_bytes)
{
    size_t kept = MS_MIN(str.length, limit);
    ms_autofree uint8_t *raw = ms_alloc(kept * str.width);
    ms_autofree uint32_t *characters = ms_alloc(kept * sizeof(*characters));
    if (!ms_peek(reader, str.data, raw, kept * str.width))
        return false;
    bool has_single = false;
    bool has_double = false;
    for (size_t i = 0; i < kept; i++) {
        memcpy(&characters[i], raw + i * str.width, str.width);
        has_single |= characters[i] == '\'';
        has_double |= characters[i] == '"';
    }
    char quote = has_single && !has_double ? '"' : '\'';
    ms_buffer_add_format(out, "%s%c", is_bytes ? "b" : "", quote);
    for (size_t i = 0; i < kept; i++)
        add_character(out, characters[i], quote, is_bytes);
    ms_buffer_add(out, &quote, 1);
    if (kept < str.length)
        ms_buffer_add_format(out, "... (%" PRIu64 " %s)", str.length,
                             is_bytes ? "bytes" : "characters");
    return true;
}

bool ms_add_str_literal(ms_buffer *out, struct ms_objects objects, uint64_t address, size_t limit)
{
    struct ms_str str;
    struct ms_error ignored;
    return ms_str_locate(objects, address, &str, &ignored) == 0 &&
           add_quoted(out, objects.reader, str, limit, false);
}

bool ms_add_bytes_literal(ms_buffer *out, struct ms_reader *reader, uint64_t data, uint64_t size,
                          size_t limit)
{
    return add_quoted(out, reader, (struct ms_str){.data = data, .length = size, .width = 1}, limit,
                      true);
}
