#include "memspy/target/call.h"

#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>

/*
 * The most descriptors to read from a poll list and from select's sets, whose sizes are untrusted.
 */
#define POLLED_MAX 65536
#define SELECT_BITS_MAX 1024
/* FUTEX_LOCK_PI2, which older headers lack. */
#define FUTEX_LOCK_PI_WITH_CLOCK 13

static void list_polled(const struct ms_syscall *call, struct ms_reader *reader, ms_pid_list *ret)
{
    size_t count = MS_MIN((uint32_t)call->arguments[1], POLLED_MAX);
    ms_autofree struct pollfd *files = ms_alloc(count * sizeof(*files));
    if (!ms_peek(reader, call->arguments[0], files, count * sizeof(*files)))
        return;
    for (size_t i = 0; i < count; i++) {
        if (files[i].fd >= 0)
            ms_vec_push(ret, files[i].fd);
    }
}

static void list_selected(const struct ms_syscall *call, struct ms_reader *reader, ms_pid_list *ret)
{
    int count = (int)MS_MIN((uint32_t)call->arguments[0], SELECT_BITS_MAX);
    uint8_t sets[3][SELECT_BITS_MAX / CHAR_BIT] = {0};
    for (size_t i = 0; i < MS_COUNT(sets); i++)
        ms_peek(reader, call->arguments[1 + i], sets[i], (size_t)(count + CHAR_BIT - 1) / CHAR_BIT);
    for (int number = 0; number < count; number++) {
        int at = number / CHAR_BIT;
        if ((sets[0][at] | sets[1][at] | sets[2][at]) >> number % CHAR_BIT & 1)
            ms_vec_push(ret, number);
    }
}

static char *child_text(int pid)
{
    return pid > 0 ? ms_format("for process %d", pid) : ms_strdup("for any child");
}

static char *path_text(struct ms_reader *reader, uint64_t address)
{
    char path[PATH_MAX] = "";
    return reader->gather(
               reader,
               &(struct ms_span){.address = address, .size = sizeof(path) - 1, .into = path}, 1)
               ? ms_format("of %s", path)
               : NULL;
}

void ms_call_describe(const struct ms_syscall *call, struct ms_reader *reader,
                      struct ms_descriptors *descriptors, struct ms_call_description *ret)
{
    struct ms_syscall_form form = ms_syscall_form(call);
    const uint64_t *arguments = call->arguments;
    ms_pid_list numbers = {0};
    *ret = (struct ms_call_description){
        .name = form.name ? ms_strdup(form.name) : ms_format("system call %ld", call->number)};
    switch (form.operand) {
    case MS_ON_DESCRIPTOR:
        ms_vec_push(&numbers, (int)arguments[0]);
        break;
    case MS_ON_POLL_LIST:
        list_polled(call, reader, &numbers);
        break;
    case MS_ON_SELECT_SETS:
        list_selected(call, reader, &numbers);
        break;
    case MS_ON_EPOLL:
        ms_descriptor_list_watched(descriptors, (int)arguments[0], &numbers);
        break;
    case MS_ON_CHILD:
        ret->object = child_text((int)arguments[0]);
        break;
    case MS_ON_CHOSEN_CHILD:
        ret->object = arguments[0] == P_PID ? child_text((int)arguments[1]) : NULL;
        break;
    case MS_ON_PATH:
    case MS_ON_PATH_IN_FOLDER:
        ret->object = path_text(reader, arguments[form.operand == MS_ON_PATH_IN_FOLDER]);
        break;
    case MS_ON_NOTHING:
        break;
    }
    ret->descriptor_count = numbers.count;
    for (size_t i = 0; i < MS_MIN(numbers.count, MS_CALL_DESCRIPTORS_MAX); i++)
        ms_vec_push(&ret->descriptors,
                    (struct ms_named_descriptor){
                        numbers.items[i], ms_descriptor_text(descriptors, numbers.items[i])});
    ms_vec_free(&numbers);
}

void ms_call_description_free(struct ms_call_description *description)
{
    ms_vec_each(descriptor, &description->descriptors)
        free(descriptor->target);
    ms_vec_free(&description->descriptors);
    free(description->name);
    free(description->object);
    *description = (struct ms_call_description){0};
}

/* restart_syscall keeps the arguments but not the number of its call, so only they show a futex. */
struct ms_futex_wait ms_call_futex(const struct ms_syscall *call)
{
    uint64_t command = call->arguments[1] & ~(uint64_t)(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME);
    if (ms_syscall_is(call, MS_SYSCALL_RESTARTED) ? command != FUTEX_WAIT_BITSET
                                                  : !ms_syscall_is(call, MS_SYSCALL_ON_FUTEX))
        return (struct ms_futex_wait){0};
    return (struct ms_futex_wait){
        .address = call->arguments[0],
        .expected = (uint32_t)call->arguments[2],
        .has_timeout = call->arguments[3],
        .inherits_priority = command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI_WITH_CLOCK,
    };
}
