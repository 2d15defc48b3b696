#include "memspy/python/version.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "memspy/base/text.h"

#define FINAL 0xf

static const char *const levels[] = {[0xa] = "a", [0xb] = "b", [0xc] = "rc", [FINAL] = NULL};

struct ms_version ms_version_from_hex(uint32_t hex, bool free_threaded)
{
    struct ms_version version = {.hex = hex, .free_threaded = free_threaded};
    int length = snprintf(version.text, sizeof(version.text), "%u.%u.%u", hex >> 24,
                          hex >> 16 & 0xff, hex >> 8 & 0xff);
    const char *level = levels[hex >> 4 & 0xf];
    if (level)
        snprintf(version.text + length, sizeof(version.text) - (size_t)length, "%s%u", level,
                 hex & 0xf);
    return version;
}

bool ms_version_published(struct ms_reader *reader, uint64_t runtime, struct ms_version *ret)
{
    struct {
        char cookie[8];
        uint64_t hex;
        uint64_t free_threaded;
    } header;
    if (!ms_peek(reader, runtime, &header, sizeof(header)) ||
        memcmp(header.cookie, MS_OFFSETS_COOKIE, sizeof(header.cookie)) != 0 ||
        header.hex > UINT32_MAX || header.free_threaded > 1)
        return false;
    *ret = ms_version_from_hex((uint32_t)header.hex, header.free_threaded);
    return true;
}

static bool take_number(const char **text, uint32_t *ret)
{
    const char *start = *text;
    for (*ret = 0; isdigit((unsigned char)**text) && *text - start < 2; (*text)++)
        *ret = *ret * 10 + (uint32_t)(**text - '0');
    return *text > start;
}

/*
 * Parses sys.version: "3.9.18 (main, ...) [GCC ...]", "3.10.0rc1+ (...", or conda's "3.9.23 |
 * packaged by ...".
 */
static bool parse(const char *text, struct ms_version *ret)
{
    uint32_t major, minor, micro, serial = 0, level = FINAL;
    if (!take_number(&text, &major) || *text++ != '.' || !take_number(&text, &minor) ||
        *text++ != '.' || !take_number(&text, &micro))
        return false;
    for (uint32_t i = 0; i < MS_COUNT(levels) && level == FINAL; i++) {
        if (levels[i] && ms_starts_with(text, levels[i])) {
            level = i;
            text += strlen(levels[i]);
            take_number(&text, &serial);
        }
    }
    text += *text == '+';
    if ((!ms_starts_with(text, " (") && !ms_starts_with(text, " | ")) || !strchr(text, '['))
        return false;
    *ret = ms_version_from_hex(major << 24 | minor << 16 | micro << 8 | level << 4 | (serial & 0xf),
                               false);
    return true;
}

bool ms_version_in_data(const char *data, size_t size, struct ms_version *ret)
{
    for (size_t at = 0; at + 1 < size; at++) {
        if (data[at + 1] != '.' || (data[at] != '2' && data[at] != '3'))
            continue;
        char text[256] = {0};
        memcpy(text, data + at, MS_MIN(size - at, sizeof(text) - 1));
        if (parse(text, ret))
            return true;
    }
    return false;
}
