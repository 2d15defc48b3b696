#include "memspy/analysis/likely_lines.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"

#define ARROW_AFTER_FUNCTION "() → "
#define TASK_FUNCTION_START "\" in "
/* The most names of a path that are tried, from its end. */
#define NAMES_MAX 6

/* A line's score is its likeness times LIKENESS_WEIGHT, with these added or taken away. */
#define LIKENESS_WEIGHT 8
#define NAMES_TASK_BONUS 4
#define LINE_RAN_BONUS 2
#define FUNCTION_RAN_BONUS 1
#define SETS_UP_PENALTY 6

enum name_kind {
    VARIABLE,
    CALLED,   /* a function with a cache, or the class of garbage */
    FUNCTION, /* one whose default argument or closure is the holder */
};

struct name {
    char *text;
    enum name_kind kind;
};

struct search {
    const struct ms_cause *cause;
    MS_VEC(struct name) names; /* the innermost first */
    char *task_call;           /* as "wait(", for the function of the tasks that pile up, or NULL */
    struct ms_map ran;         /* the set of hashes of lines, and of functions */
};

static bool is_name_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte & 0x80;
}

static size_t name_length(const char *text)
{
    size_t length = 0;
    while (is_name_byte(text[length]))
        length++;
    return length;
}

static void list_names(struct search *search, const struct ms_heap_snapshot *last)
{
    const struct ms_holder_growth *growth = &search->cause->growth;
    enum name_kind kind = VARIABLE;
    for (uint32_t at = growth->container ? MS_MAX(growth->container->chain, growth->chain)
                                         : growth->chain;
         at && search->names.count < NAMES_MAX; at = last->chains.items[at].parent) {
        const char *step = last->chains.items[at].step;
        const char *variable = strstr(step, ARROW_AFTER_FUNCTION);
        const char *name = *step == '.' ? step + 1
                           : variable   ? variable + strlen(ARROW_AFTER_FUNCTION)
                                        : "";
        if (name_length(name) && !ms_starts_with(name, "__"))
            ms_vec_push(&search->names, (struct name){ms_strndup(name, name_length(name)), kind});
        kind = strcmp(step, " (lru_cache)") == 0                                       ? CALLED
               : ms_ends_with(step, "defaults__") || strcmp(step, ".__closure__") == 0 ? FUNCTION
                                                                                       : VARIABLE;
    }
    const char *class =
        search->cause->kind == MS_CAUSE_HOLDER ? NULL : strrchr(search->cause->type ?: "", '.');
    if (class && name_length(class + 1))
        ms_vec_push(&search->names, (struct name){ms_strdup(class + 1), CALLED});
    for (uint32_t at = growth->leaf; at && !search->task_call; at = last->chains.items[at].parent) {
        const char *function = strstr(last->chains.items[at].step, TASK_FUNCTION_START);
        if (!function)
            continue;
        function += strlen(TASK_FUNCTION_START);
        const char *end = function + strcspn(function, "(");
        const char *dot = memrchr(function, '.', (size_t)(end - function));
        function = dot ? dot + 1 : function;
        search->task_call = ms_format("%.*s(", (int)(end - function), function);
    }
}

/* Returns the next place in @line, from @at on, where @name is a whole word. */
static const char *find_word(const char *line, const char *at, const char *name)
{
    for (; (at = strstr(at, name)); at++) {
        if ((at == line || !is_name_byte(at[-1])) && !is_name_byte(at[strlen(name)]))
            return at;
    }
    return NULL;
}

static const char *after_subscripts(const char *at)
{
    for (int depth = 0; *at && (depth || *at == '['); at++)
        depth += (*at == '[') - (*at == ']');
    return at;
}

static bool starts_with_any(const char *text, const char *const *starts)
{
    while (*starts && !ms_starts_with(text, *starts))
        starts++;
    return *starts;
}

static bool is_storing_call(const char *text)
{
    static const char *const calls[] = {".append(",     ".appendleft(", ".extend(", ".add(",
                                        ".setdefault(", ".update(",     ".insert(", ".put(",
                                        ".put_nowait(", ".write(",      NULL};
    return starts_with_any(text, calls);
}

/* Judges what follows a name: its attributes and subscripts, and then a call or an assignment. */
static enum ms_likeness likeness_at(const char *line, const char *at, struct name name)
{
    const char *end = at + strlen(name.text);
    const char *next = end;
    if (name.kind == CALLED)
        return *end == '(' && !strstr(line, "def ") && !ms_starts_with(line, "class ")
                   ? MS_LIKE_STORE
                   : MS_LIKE_NOTHING;
    while (*next == '[' || (*next == '.' && !is_storing_call(next)))
        next = *next == '[' ? after_subscripts(next) : next + 1 + name_length(next + 1);
    bool has_subscript = next[-1] == ']';
    bool is_whole = next == end;
    next += strspn(next, " ");
    if (is_storing_call(next) ||
        ((is_whole || has_subscript) &&
         (ms_starts_with(next, "+=") || ms_starts_with(next, "|="))) ||
        (is_whole && (ms_starts_with(line, "raise ") || strstr(line, "heappush("))))
        return MS_LIKE_STORE;
    if (next[0] == '=' && next[1] != '=')
        return has_subscript || (is_whole && find_word(line, next, name.text)) ? MS_LIKE_STORE
                                                                               : MS_LIKE_USE;
    return *next == '(' && !is_whole && *line != '@' ? MS_LIKE_USE : MS_LIKE_NOTHING;
}

static bool stores_anything(const char *line)
{
    for (const char *at = line; (at = strchr(at, '.')); at++) {
        if (is_storing_call(at))
            return true;
    }
    return strstr(line, "] = ");
}

/* Sets *@distance to the number of names in the path after the one that @line has. */
static enum ms_likeness likeness_of(const struct search *search, const char *function,
                                    const char *line, int *distance)
{
    enum ms_likeness best = MS_LIKE_NOTHING;
    for (const char *const *pattern = search->cause->patterns; pattern && *pattern; pattern++) {
        if (fnmatch(*pattern, line, 0) == 0 && !ms_starts_with(line, "with "))
            return MS_LIKE_SHAPE;
    }
    ms_vec_each(name, &search->names) {
        if (name->kind == FUNCTION && find_word(function, function, name->text) &&
            stores_anything(line))
            return MS_LIKE_STORE;
        for (const char *at = line; (at = find_word(line, at, name->text)); at++) {
            enum ms_likeness likeness = likeness_at(line, at, *name);
            *distance = likeness > best ? (int)(name - search->names.items) : *distance;
            best = MS_MAX(best, likeness);
        }
    }
    return best;
}

static uint64_t key_of(const char *file, const char *function, int line)
{
    return ms_hash_pair(ms_hash_pair(ms_hash_bytes(file, strlen(file)), (uint64_t)line),
                        ms_hash_bytes(function, strlen(function)));
}

static int score_of(const struct search *search, const struct ms_line_of_code *line,
                    const char *text, enum ms_likeness least)
{
    int distance = 0;
    enum ms_likeness likeness = likeness_of(search, line->function, text, &distance);
    bool has_run = ms_map_find(&search->ran, key_of(line->file, line->function, line->line));
    bool sets_up =
        strcmp(line->function, "<module>") == 0 || ms_ends_with(line->function, "__init__");
    if (likeness < least || (likeness == MS_LIKE_USE && sets_up && !has_run))
        return 0;
    return (int)likeness * LIKENESS_WEIGHT - distance + has_run * LINE_RAN_BONUS +
           (ms_map_find(&search->ran, key_of(line->file, line->function, 0)) ? FUNCTION_RAN_BONUS
                                                                             : 0) +
           (search->task_call && strstr(text, search->task_call) ? NAMES_TASK_BONUS : 0) -
           (sets_up && !has_run) * SETS_UP_PENALTY;
}

void ms_likely_lines_find(struct ms_leak_evidence *evidence, const struct ms_cause *cause,
                          enum ms_likeness least, ms_ids *ret)
{
    const struct ms_heap_snapshot *last = ms_series_last(&evidence->series);
    struct search search = {.cause = cause};
    int best = 1;
    if (least == MS_LIKE_SHAPE && !cause->patterns)
        return;
    list_names(&search, last);
    ms_vec_each(frame, &evidence->recorded.frames) {
        ms_map_put(&search.ran, key_of(frame->file ?: "", frame->function, frame->line));
        ms_map_put(&search.ran, key_of(frame->file ?: "", frame->function, 0));
    }
    ms_vec_each(line, &last->code_lines) {
        struct ms_frame frame = {
            .function = line->function, .file = line->file, .line = line->line};
        ms_autofree char *text =
            evidence->read_source(evidence->context, line, &frame.source_changed);
        int score = text ? score_of(&search, line, text, least) : 0;
        if (score < best)
            continue;
        ret->count = score > best ? 0 : ret->count;
        best = score;
        frame.source = text;
        ms_vec_push(ret, ms_profile_frame(evidence->live, frame));
    }
    ms_vec_each(name, &search.names)
        free(name->text);
    ms_vec_free(&search.names);
    ms_map_free(&search.ran);
    free(search.task_call);
}
