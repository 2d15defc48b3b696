#include "memspy/net/library.h"

#include <dlfcn.h>

int ms_library_load(const struct ms_library *library, void **ret, struct ms_error *err)
{
    if (library->functions[0].linked) {
        for (size_t i = 0; i < library->count; i++)
            ret[i] = library->functions[i].linked;
        return 0;
    }
    void *handle = NULL;
    for (size_t i = 0; !handle && i < MS_COUNT(library->files) && library->files[i]; i++)
        handle = dlopen(library->files[i], RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; i < library->count; i++) {
        ret[i] = handle ? dlsym(handle, library->functions[i].name) : NULL;
        if (!ret[i])
            return ms_fail(err, MS_ERR_SYSTEM, "%s needs %s, from the package %s: %s",
                           library->option, library->files[0], library->package, dlerror());
    }
    return 0;
}
