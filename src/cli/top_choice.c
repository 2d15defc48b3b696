#include "memspy/cli/top_choice.h"

#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/messages.h"
#include "memspy/base/signals.h"
#include "memspy/cli/process_list.h"
#include "memspy/cli/target.h"
#include "memspy/top/chooser.h"
#include "memspy/top/terminal.h"

static enum ms_choice await_choice(struct ms_chooser *chooser)
{
    for (;;) {
        ms_chooser_draw(chooser);
        struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
        struct ms_signal_requests requests = ms_signals_poll(&input, 1, MS_SECOND);
        if (requests.quit || input.revents & (POLLHUP | POLLERR | POLLNVAL))
            return MS_CHOSE_QUIT;
        if (requests.suspend) {
            ms_terminal_suspend();
            ms_signals_suspend();
        }
        for (int key; input.revents && (key = ms_terminal_key()) != MS_NO_KEY;) {
            enum ms_choice choice = ms_chooser_press(chooser, key);
            if (choice)
                return choice;
        }
    }
}

/* Offers the processes of @survey, starting at *@selected, and sets that to the one selected. */
static enum ms_choice offer(const struct ms_survey *survey, struct ms_chooser *chooser,
                            pid_t *selected, struct ms_options *options)
{
    ms_process_list list = ms_process_list_pythons(survey);
    ms_texts lines = ms_process_list_lines(&list, true);
    ms_texts notes = ms_survey_notes(survey);
    chooser->heading = lines.items[0];
    chooser->lines = lines.items + 1;
    chooser->count = list.count;
    chooser->notes = notes.items;
    chooser->note_count = notes.count;
    chooser->selected = 0;
    for (size_t i = 0; i < list.count; i++)
        chooser->selected = list.items[i].process->pid == *selected ? i : chooser->selected;

    enum ms_choice choice = await_choice(chooser);
    const struct ms_listed *row = list.count ? &list.items[chooser->selected] : NULL;
    *selected = row ? row->process->pid : 0;
    if (row && (choice == MS_CHOSE_TREE || choice == MS_CHOSE_PROCESS)) {
        /* The list may be hours old, and the id that of another process by now. */
        if (ms_surveyed_still_runs(row->process))
            ms_target_set(options, *selected, choice == MS_CHOSE_TREE && row->descendants);
        else
            choice = MS_CHOSE_REFRESH;
    }
    ms_texts_free(&notes);
    ms_texts_free(&lines);
    ms_vec_free(&list);
    return choice;
}

int ms_top_choose(struct ms_options *options, struct ms_error *err)
{
    struct ms_chooser chooser = {0};
    pid_t selected = 0;
    ms_signals_catch();
    if (ms_terminal_open(ms_wants_colour(stdout), err) < 0)
        return -1;
    int result = 0;
    for (enum ms_choice choice = MS_CHOSE_REFRESH; result == 0 && choice == MS_CHOSE_REFRESH;) {
        struct ms_survey survey;
        result = ms_survey_take((struct ms_query){0}, &survey, err);
        if (result == 0)
            choice = offer(&survey, &chooser, &selected, options);
        ms_survey_free(&survey);
    }
    ms_terminal_close();
    ms_signals_restore();
    return result;
}
