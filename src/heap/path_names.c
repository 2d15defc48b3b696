#include "memspy/heap/path_names.h"

#include <string.h>

#include "memspy/base/text.h"

#define ARROW " → "

static enum ms_role role_of(const struct ms_heap_type *type)
{
    return type ? type->role : MS_ROLE_NONE;
}

static bool is_passed_through(const struct ms_link_naming *naming, const char *step)
{
    enum ms_role owner = role_of(naming->before.owner);
    enum ms_role source = role_of(naming->source);
    const struct ms_heap_type *target = naming->target;
    switch (target->role) {
    case MS_ROLE_TRACEBACK:
        return source == MS_ROLE_TRACEBACK;
    case MS_ROLE_CONTEXT:
        return naming->is_unnamed;
    case MS_ROLE_CONTEXT_NODE:
    case MS_ROLE_TASK_CALLBACK:
        return true;
    case MS_ROLE_COROUTINE:
        return owner == MS_ROLE_TASK && (naming->is_unnamed || ms_ends_with(step, "(temporary)"));
    case MS_ROLE_BUILT_IN:
        return naming->is_unnamed && (source == MS_ROLE_FUTURE || source == MS_ROLE_TASK);
    default:
        break;
    }
    if (target->shape == MS_SHAPE_FRAME)
        return owner == MS_ROLE_TRACEBACK || owner == MS_ROLE_TASK;
    if (owner == MS_ROLE_WEAK_TABLE)
        return strcmp(step, ".data") == 0;
    /* A thread-local object has a table with a dict for each thread. */
    return source == MS_ROLE_THREAD_LOCAL && naming->is_unnamed && target->shape == MS_SHAPE_DICT;
}

/* After `task "a" in serve()`, the step to a variable need not name serve() again. */
static const char *without_task_function(const char *step, const char *task)
{
    const char *variable = ms_starts_with(step, ARROW) ? strstr(step, "()" ARROW) : NULL;
    if (!variable)
        return step;
    variable += strlen("()");
    ms_autofree char *ending =
        ms_format(" in %.*s", (int)(variable - step - strlen(ARROW)), step + strlen(ARROW));
    return ms_ends_with(task, ending) ? variable : step;
}

struct ms_link_meaning ms_link_name(const struct ms_link_naming *naming, struct ms_chain *chain)
{
    const struct ms_heap_type *source = naming->source;
    enum ms_role owner = role_of(naming->before.owner);
    enum ms_role target = naming->target->role;
    bool is_dict = naming->target->shape == MS_SHAPE_DICT;
    struct ms_link_meaning meaning = naming->before;
    meaning.is_namespace = chain->is_inner_part;
    meaning.is_in_code |= naming->target->shape == MS_SHAPE_TYPE || target == MS_ROLE_FUNCTION;
    meaning.is_in_loop |= target == MS_ROLE_EVENT_LOOP || target == MS_ROLE_TASK;

    if (is_passed_through(naming, chain->step)) {
        chain->is_inner_part = true;
    } else if (is_dict && naming->is_unnamed && role_of(source) == MS_ROLE_LRU_CACHE) {
        chain->step = " (lru_cache)";
    } else if (is_dict && naming->is_unnamed && source && source->shape == MS_SHAPE_TYPE) {
        chain->step = ".__subclasses__()";
    } else if (is_dict && owner == MS_ROLE_THREAD_LOCAL && source != naming->before.owner &&
               !naming->before.is_namespace) {
        chain->step = " (thread-local)";
        meaning.is_namespace = true;
    } else if (owner == MS_ROLE_TASK) {
        chain->step = without_task_function(chain->step, naming->before.owner_step);
    }
    if (!chain->is_inner_part) {
        meaning.owner = naming->target;
        meaning.owner_step = *chain->step ? chain->step : meaning.owner_step;
    }
    return meaning;
}
