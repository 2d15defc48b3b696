#include "memspy/python/layout.h"

#include <inttypes.h>
#include <stddef.h>

#define SUPPORTED "memspy reads CPython 3.8 to 3.15, and free-threaded 3.13 and 3.14"
#define RELEASE_CANDIDATE 0xc

struct source {
    const char *name;
    size_t member;      /* of struct ms_layout */
    unsigned published; /* where the runtime states the value, or 0 */
    int value;          /* the value, or what to add to the published one */
};

#ifdef __aarch64__
#define BY_CPU(x86_64, aarch64) (aarch64)
#else
#define BY_CPU(x86_64, aarch64) (x86_64)
#endif
#define FIXED(name, value) {#name, offsetof(struct ms_layout, name), 0, value},
#define PUBLISHED(name, position, addend) \
    {#name, offsetof(struct ms_layout, name), position, addend},

static const struct source python_3_8[] = {
#include "layouts/3.8.inc"
};
static const struct source python_3_9[] = {
#include "layouts/3.9.inc"
};
static const struct source python_3_10[] = {
#include "layouts/3.10.inc"
};
static const struct source python_3_11[] = {
#include "layouts/3.11.inc"
};
static const struct source python_3_12[] = {
#include "layouts/3.12.inc"
};
static const struct source python_3_13[] = {
#include "layouts/3.13.inc"
};
static const struct source python_3_13t[] = {
#include "layouts/3.13t.inc"
};
static const struct source python_3_14[] = {
#include "layouts/3.14.inc"
};
static const struct source python_3_14t[] = {
#include "layouts/3.14t.inc"
};
static const struct source python_3_15[] = {
#include "layouts/3.15.inc"
};

static const struct release {
    unsigned minor;
    bool free_threaded;
    const struct source *sources;
    size_t count;
} releases[] = {
    {8, false, python_3_8, MS_COUNT(python_3_8)},
    {9, false, python_3_9, MS_COUNT(python_3_9)},
    {10, false, python_3_10, MS_COUNT(python_3_10)},
    {11, false, python_3_11, MS_COUNT(python_3_11)},
    {12, false, python_3_12, MS_COUNT(python_3_12)},
    {13, false, python_3_13, MS_COUNT(python_3_13)},
    {13, true, python_3_13t, MS_COUNT(python_3_13t)},
    {14, false, python_3_14, MS_COUNT(python_3_14)},
    {14, true, python_3_14t, MS_COUNT(python_3_14t)},
    {15, false, python_3_15, MS_COUNT(python_3_15)},
};

enum {
    SMALL = MS_RECORD_SIZE - 7,
    LARGE = 1 << 22
};
#define LIMIT_OF(name, limit) .name = (limit),
#define ABSENT(name, limit) .name = MS_ABSENT,
static const struct ms_layout limits = {MS_LAYOUT_FIELDS(LIMIT_OF)};
static const struct ms_layout nothing = {MS_LAYOUT_FIELDS(ABSENT)};

static const struct release *find_release(const struct ms_version *version)
{
    /* Structs still change between an alpha or a beta and its release. */
    if ((version->hex >> 4 & 0xf) < RELEASE_CANDIDATE)
        return NULL;
    for (size_t i = 0; i < MS_COUNT(releases); i++) {
        if (version->hex >> 16 == (0x300 | releases[i].minor) &&
            version->free_threaded == releases[i].free_threaded)
            return &releases[i];
    }
    return NULL;
}

int ms_layout_resolve(const struct ms_version *version, struct ms_reader *reader, uint64_t runtime,
                      struct ms_layout *ret, struct ms_error *err)
{
    const char *flavour = version->free_threaded ? "free-threaded " : "";
    const struct release *release = find_release(version);
    if (!release)
        return ms_fail(err, MS_ERR_UNSUPPORTED,
                       "%sPython %s is not supported: " SUPPORTED
                       ", from their release candidates on",
                       flavour, version->text);

    *ret = nothing;
    for (const struct source *source = release->sources; source < release->sources + release->count;
         source++) {
        uint64_t published = 0;
        if (source->published &&
            ms_read_u64(reader, runtime + source->published, &published, err) < 0)
            return -1;
        uint64_t value = published + (uint64_t)(int64_t)source->value;
        uint64_t limit = *(const uint64_t *)((const char *)&limits + source->member);
        if (source->published && value >= limit)
            return ms_fail(err, MS_ERR_UNSUPPORTED,
                           "this %sPython %s has a layout that memspy does not know: it puts %s at "
                           "%" PRIu64,
                           flavour, version->text, source->name, published);
        *(int64_t *)((char *)ret + source->member) = (int64_t)value;
    }
    return 0;
}

int ms_record_read(struct ms_reader *reader, uint64_t address, int64_t last_field,
                   struct ms_record *ret, struct ms_error *err)
{
    return ms_read(reader, address, ret->bytes, (size_t)last_field + sizeof(uint64_t), err);
}
