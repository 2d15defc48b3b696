#include "memspy/daemon/dump_findings.h"

#include <jansson.h>
#include <unistd.h>

#include "memspy/base/alloc.h"

static const char *text_in(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static void read_verdict(const json_t *verdict, struct ms_dump_findings *ret)
{
    const json_t *threads = json_object_get(verdict, "threads");
    if (strcmp(text_in(verdict, "kind"), "stall") == 0)
        return;
    struct ms_dump_verdict found = {
        .text = ms_format("%s%s: %s",
                          json_is_true(json_object_get(verdict, "inferred")) ? "probable " : "",
                          text_in(verdict, "kind"), text_in(verdict, "text"))};
    for (size_t i = 0; i < json_array_size(threads); i++)
        ms_vec_push(&found.threads, (pid_t)json_integer_value(json_array_get(threads, i)));
    ms_vec_push(&ret->verdicts, found);
}

static bool has_input(const json_t *descriptors)
{
    for (size_t i = 0; i < json_array_size(descriptors); i++) {
        const json_t *descriptor = json_array_get(descriptors, i);
        const char *target = text_in(descriptor, "target");
        /* A program that has closed its standard input reuses the number for a connection. */
        bool is_input = json_integer_value(json_object_get(descriptor, "fd")) == STDIN_FILENO &&
                        !strstr(target, "socket") && !strstr(target, "TCP");
        if (is_input || strstr(target, " listening on "))
            return true;
    }
    return false;
}

static void read_wait(const json_t *wait, struct ms_dump_findings *ret)
{
    const char *call = text_in(wait, "syscall");
    if (!json_is_object(wait) || ret->wait)
        return;
    ret->wait = ms_strdup(text_in(wait, "text"));
    ret->awaits_input = strstr(call, "accept") || has_input(json_object_get(wait, "descriptors"));
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static void read_process(const json_t *process, pid_t tid, struct ms_dump_findings *ret)
{
    const json_t *verdicts = json_object_get(process, "verdicts");
    const json_t *threads = json_object_get(process, "threads");
    const json_t *children = json_object_get(process, "children");
    for (size_t i = 0; i < json_array_size(verdicts); i++)
        read_verdict(json_array_get(verdicts, i), ret);
    for (size_t i = 0; i < json_array_size(threads); i++) {
        const json_t *thread = json_array_get(threads, i);
        if (json_integer_value(json_object_get(thread, "tid")) == tid)
            read_wait(json_object_get(thread, "wait"), ret);
    }
    for (size_t i = 0; i < json_array_size(children); i++)
        read_process(json_array_get(children, i), tid, ret);
}

struct ms_dump_findings ms_dump_findings_read(const char *json, pid_t tid)
{
    struct ms_dump_findings findings = {0};
    json_t *root = json ? json_loads(json, 0, NULL) : NULL;
    read_process(root, tid, &findings);
    json_decref(root);
    return findings;
}

void ms_dump_findings_free(struct ms_dump_findings *findings)
{
    ms_vec_each(verdict, &findings->verdicts) {
        free(verdict->text);
        ms_vec_free(&verdict->threads);
    }
    ms_vec_free(&findings->verdicts);
    free(ms_steal(findings->wait));
}
