/*
 * Cython names a function __pyx_KIND_, then its package, module and classes, each as a length, a
 * name and an underscore, and then the function. A def function has a counter before its name.
 */
#include <ctype.h>
#include <string.h>

#include "memspy/base/text.h"
#include "memspy/native/cython.h"

/* Bounds the packages and classes that a hostile symbol can claim. */
#define SCOPES_MAX 32
#define DIGITS "0123456789"

struct scope {
    const char *name;
    int length;
};

/* What follows the scope at the start of @text, or NULL if there is none. */
static const char *take_scope(const char *text, struct scope *ret)
{
    char *name;
    unsigned long length = isdigit((unsigned char)*text) ? strtoul(text, &name, 10) : 0;
    if (!length || length >= strlen(name) || name[length] != '_' || !name[length + 1])
        return NULL;
    *ret = (struct scope){.name = name, .length = (int)length};
    return name + length + 1;
}

/* "4walk_tree" is the fifth function, walk_tree, if it has a wrapper; else it is walk.tree. */
static bool has_wrapper(const char *scopes, const char *rest, const struct ms_symbol_table *symbols)
{
    char *name;
    unsigned long counter = strtoul(rest, &name, 10);
    ms_autofree char *wrapper =
        ms_format("__pyx_pw_%.*s%lu%s", (int)(rest - scopes), scopes, counter + 1, name);
    ms_vec_each(symbol, &symbols->all) {
        if (strstr(symbol->name, wrapper))
            return true;
    }
    return false;
}

char *ms_cython_function(const char *symbol, const char *path,
                         const struct ms_symbol_table *symbols)
{
    if (ms_starts_with(symbol, "__pyx_pymod_exec_"))
        return ms_strdup("<module>");
    if (ms_starts_with(symbol, "__pyx_fuse_"))
        symbol = strstr(symbol + 1, "__pyx_") ?: symbol;
    bool is_wrapper = ms_starts_with(symbol, "__pyx_pw_");
    bool is_body = ms_starts_with(symbol, "__pyx_pf_");
    if (!is_wrapper && !is_body && !ms_starts_with(symbol, "__pyx_f_"))
        return NULL;

    const char *module = ms_basename(path);
    const char *start = strchr(symbol + strlen("__pyx_"), '_') + 1;
    const char *rest = start;
    struct scope scopes[SCOPES_MAX];
    size_t count = 0;
    size_t first_class = 0;
    for (const char *next; count < SCOPES_MAX && (next = take_scope(rest, &scopes[count]));
         rest = next) {
        if (count && !isdigit((unsigned char)*next) &&
            (is_wrapper || (is_body && has_wrapper(start, rest, symbols))))
            break;
        const struct scope *scope = &scopes[count++];
        /* A package can have its module's name, but then comes just before it. */
        if ((size_t)scope->length == strcspn(module, ".") &&
            strncmp(scope->name, module, (size_t)scope->length) == 0 &&
            (!first_class || first_class == count - 1))
            first_class = count;
    }
    rest += strspn(rest, DIGITS);
    if (!count || !*rest)
        return NULL;

    char *name = ms_strdup(rest);
    while (count-- > first_class) {
        ms_autofree char *inner = name;
        name = ms_format("%.*s.%s", scopes[count].length, scopes[count].name, inner);
    }
    return name;
}
