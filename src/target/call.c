#include "memspy/target/call.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>

/*
 * The most descriptors to read from a poll list and from select's sets, whose sizes are untrusted.
 */
#define POLLED_MAX 65536
#define SELECT_BITS_MAX 1024
/* FUTEX_LOCK_PI2, which older headers lack. */
#define FUTEX_LOCK_PI_WITH_CLOCK 13

static void add_descriptor(ms_named_descriptors *list, int number, bool wants_data, bool wants_room)
{
    ms_vec_push(list, (struct ms_named_descriptor){.number = number,
                                                   .wants = (wants_data ? MS_WANTS_DATA : 0) |
                                                            (wants_room ? MS_WANTS_ROOM : 0)});
}

static void list_polled(const struct ms_syscall *call, struct ms_reader *reader,
                        ms_named_descriptors *ret)
{
    size_t count = MS_MIN((uint32_t)call->arguments[1], POLLED_MAX);
    ms_autofree struct pollfd *files = ms_alloc(count * sizeof(*files));
    if (!ms_peek(reader, call->arguments[0], files, count * sizeof(*files)))
        return;
    for (size_t i = 0; i < count; i++) {
        if (files[i].fd >= 0)
            add_descriptor(ret, files[i].fd, files[i].events & POLLIN, files[i].events & POLLOUT);
    }
}

static void list_selected(const struct ms_syscall *call, struct ms_reader *reader,
                          ms_named_descriptors *ret)
{
    int count = (int)MS_MIN((uint32_t)call->arguments[0], SELECT_BITS_MAX);
    uint8_t sets[3][SELECT_BITS_MAX / CHAR_BIT] = {0};
    for (size_t i = 0; i < MS_COUNT(sets); i++)
        ms_peek(reader, call->arguments[1 + i], sets[i], (size_t)(count + CHAR_BIT - 1) / CHAR_BIT);
    for (int number = 0; number < count; number++) {
        int at = number / CHAR_BIT;
        int bit = 1 << number % CHAR_BIT;
        if ((sets[0][at] | sets[1][at] | sets[2][at]) & bit)
            add_descriptor(ret, number, sets[0][at] & bit, sets[1][at] & bit);
    }
}

static void set_child(struct ms_call_description *description, int pid)
{
    description->child = pid > 0 ? pid : MS_ANY_CHILD;
    description->object = pid > 0 ? ms_format("for process %d", pid) : ms_strdup("for any child");
}

/* A range that does not count from the start of the file is taken to be all of it. */
static struct ms_lock_request read_record_lock(const struct ms_syscall *call,
                                               struct ms_reader *reader)
{
    int command = (int)call->arguments[1];
    struct flock lock;
    if ((command != F_SETLKW && command != F_OFD_SETLKW) ||
        !ms_peek(reader, call->arguments[2], &lock, sizeof(lock)))
        return (struct ms_lock_request){0};
    bool is_absolute = lock.l_whence == SEEK_SET && lock.l_len >= 0;
    return (struct ms_lock_request){
        .kind = command == F_SETLKW ? MS_FILE_LOCK_POSIX : MS_FILE_LOCK_OFD,
        .is_shared = lock.l_type == F_RDLCK,
        .first = is_absolute ? (uint64_t)lock.l_start : 0,
        .last = is_absolute && lock.l_len ? (uint64_t)lock.l_start + (uint64_t)lock.l_len - 1
                                          : UINT64_MAX};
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
    ms_named_descriptors *list = &ret->descriptors;
    *ret = (struct ms_call_description){
        .name = form.name ? ms_strdup(form.name) : ms_format("system call %ld", call->number),
        .has_timeout = ms_syscall_polls_with_timeout(call)};
    if (form.operand >= MS_ON_DESCRIPTOR && form.operand <= MS_ON_FCNTL)
        add_descriptor(list, (int)arguments[0], form.operand == MS_ON_INPUT,
                       form.operand == MS_ON_OUTPUT);
    switch (form.operand) {
    case MS_ON_FLOCK:
        ret->lock = (struct ms_lock_request){
            .kind = MS_FILE_LOCK_FLOCK, .is_shared = arguments[1] & LOCK_SH, .last = UINT64_MAX};
        break;
    case MS_ON_FCNTL:
        ret->lock = read_record_lock(call, reader);
        break;
    case MS_ON_POLL_LIST:
        list_polled(call, reader, list);
        break;
    case MS_ON_SELECT_SETS:
        list_selected(call, reader, list);
        break;
    case MS_ON_EPOLL:
        ms_descriptor_list_watched(descriptors, (int)arguments[0], list);
        break;
    case MS_ON_CHILD:
        set_child(ret, (int)arguments[0]);
        break;
    case MS_ON_CHOSEN_CHILD:
        if (arguments[0] == P_PID || arguments[0] == P_ALL)
            set_child(ret, arguments[0] == P_PID ? (int)arguments[1] : MS_ANY_CHILD);
        break;
    case MS_ON_PATH:
    case MS_ON_PATH_IN_FOLDER:
        ret->object = path_text(reader, arguments[form.operand == MS_ON_PATH_IN_FOLDER]);
        break;
    default:
        break;
    }
    ret->descriptor_count = list->count;
    list->count = MS_MIN(list->count, MS_CALL_DESCRIPTORS_MAX);
    ms_vec_each(descriptor, list)
        descriptor->target = ms_descriptor_text(descriptors, descriptor->number);
}

void ms_call_description_free(struct ms_call_description *description)
{
    ms_vec_each(descriptor, &description->descriptors) {
        free(descriptor->target);
        ms_vec_free(&descriptor->peers.list);
    }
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
