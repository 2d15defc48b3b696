#include "memspy/native/demangle.h"

#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

#include "memspy/base/alloc.h"

/* libiberty would otherwise declare a basename that conflicts with glibc's. */
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

/* The libiberty of RHEL 8 lacks this, and Rust's names then keep their escapes and hashes. */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
__attribute__((weak)) int rust_demangle_callback(const char *mangled, int options,
                                                 demangle_callbackref callback, void *opaque);

/* In bytes, before and after demangling. They bound the work that one symbol can cause. */
#define SYMBOL_LENGTH_MAX 4096
#define NAME_LENGTH_MAX 1024

struct name {
    char text[NAME_LENGTH_MAX + sizeof("...")];
    size_t length;
    jmp_buf full;
};

/* A short symbol can stand for an endless name. The demanglers have no other way to be stopped. */
static void append(const char *text, size_t length, void *argument)
{
    struct name *name = argument;
    size_t kept = MS_MIN(length, NAME_LENGTH_MAX - name->length);
    memcpy(name->text + name->length, text, kept);
    name->length += kept;
    name->text[name->length] = '\0';
    if (kept < length) {
        memcpy(name->text + name->length, "...", sizeof("..."));
        longjmp(name->full, 1);
    }
}

static bool expand(const char *symbol, struct name *name)
{
    if (setjmp(name->full))
        return true;
    /* Rust's older scheme is valid C++ too, so it goes first. */
    name->length = 0;
    if (rust_demangle_callback && rust_demangle_callback(symbol, DMGL_NO_OPTS, append, name))
        return true;
    name->length = 0;
    return cplus_demangle_v3_callback(symbol, DMGL_NO_OPTS, append, name);
}

char *ms_demangle(const char *symbol)
{
    static const char *const suffixes[] = {
        "@",           ".cold",      ".warm",  ".part.",      ".isra.",
        ".constprop.", ".lto_priv.", ".llvm.", ".localalias", ".__uniq.",
    };
    ms_autofree char *plain = ms_strndup(symbol, SYMBOL_LENGTH_MAX);
    for (size_t i = 0; i < MS_COUNT(suffixes); i++) {
        char *suffix = strstr(plain, suffixes[i]);
        if (suffix && suffix > plain)
            *suffix = '\0';
    }
    struct name name = {0};
    return expand(plain, &name) && name.length ? ms_strdup(name.text) : ms_steal(plain);
}
