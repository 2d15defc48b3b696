#include "memspy/base/text.h"

#include <string.h>

#include "memspy/base/alloc.h"

size_t ms_utf8_encode(uint32_t code_point, char *out)
{
    static const unsigned char lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t length = 1 + (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    for (size_t i = length - 1; i > 0; i--, code_point >>= 6)
        out[i] = (char)(0x80 | (code_point & 0x3f));
    out[0] = (char)(lead[length] | code_point);
    return length;
}

size_t ms_utf8_decode(const char *text, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80) {
        *code_point = bytes[0];
        return 1;
    }
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;

    size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t value = bytes[0] & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return length;
}

/* Whether @code_point controls a terminal, breaks a line, reorders text or is invalid in XML. */
static bool is_control(uint32_t code_point)
{
    return code_point < 0x20 || (code_point >= 0x7f && code_point <= 0x9f) ||
           (code_point >= 0x2028 && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069) || (code_point | 1) == 0xffff;
}

static char *escape(const char *text, bool controls, const char *also)
{
    /* The worst case is \xNN for every byte. */
    char *result = ms_alloc(strlen(text) * 4 + 1);
    char *out = result;
    while (*text) {
        uint32_t code_point = 0;
        size_t length = ms_utf8_decode(text, &code_point);
        bool control = length && controls && is_control(code_point);
        if (!length || (length == 1 && (control || strchr(also, *text))))
            out += sprintf(out, "\\x%02x", (unsigned char)*text);
        else if (control)
            out += sprintf(out, "\\u%04x", code_point);
        else
            out = mempcpy(out, text, length);
        text += MS_MAX(length, 1);
    }
    return result;
}

char *ms_escape(const char *text, const char *also)
{
    return escape(text, true, also);
}

char *ms_escape_invalid(const char *text)
{
    return escape(text, false, "");
}

char *ms_shorten(const char *text, size_t length)
{
    return text && strlen(text) > length ? ms_format("%.*s...", (int)length, text)
                                         : ms_strdup(text);
}

void ms_put_escaped(FILE *out, const char *text, const char *also)
{
    ms_autofree char *escaped = ms_escape(text, also);
    fputs(escaped, out);
}

FILE *ms_text_stream_open(struct ms_text_stream *stream)
{
    stream->file = open_memstream(&stream->text, &stream->size);
    if (!stream->file)
        ms_out_of_memory();
    return stream->file;
}

char *ms_text_stream_close(struct ms_text_stream *stream)
{
    if (fclose(stream->file) != 0)
        ms_out_of_memory();
    return stream->text;
}

bool ms_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ms_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

const char *ms_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *ms_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

struct ms_size_text ms_size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct ms_size_text result;
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1000; unit++)
        value /= 1024;
    int decimals = !unit || value >= 100 ? 0 : value >= 10 ? 1 : 2;
    snprintf(result.text, sizeof(result.text), "%.*f %s", decimals, value, units[unit]);
    return result;
}

struct ms_count_text ms_count_text(uint64_t count)
{
    struct ms_count_text result = {0};
    char digits[24];
    int length = snprintf(digits, sizeof(digits), "%ju", (uintmax_t)count);
    for (int i = 0, at = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            result.text[at++] = ',';
        result.text[at++] = digits[i];
    }
    return result;
}
