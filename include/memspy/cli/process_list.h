/* Arranges some of a survey's processes as trees, and words them, for ps.c, top.c and target.c. */
#pragma once

#include <stdio.h>

#include "memspy/cli/survey.h"

struct ms_listed {
    const struct ms_surveyed *process;
    const struct ms_surveyed *parent; /* its nearest ancestor in the list, or NULL */
    size_t depth;
    size_t descendants; /* in the list; they are the rows that follow */
    uint64_t cpu_time;
    double cpu_percent; /* of one CPU; negative if unknown */
};

typedef MS_VEC(struct ms_listed) ms_process_list;
typedef MS_VEC(char *) ms_texts;

typedef bool ms_process_test(const struct ms_survey *survey, const struct ms_surveyed *process);

/* Returns the processes that pass @test, each before its descendants. They point into @survey. */
ms_process_list ms_process_list_make(const struct ms_survey *survey, ms_process_test *test);
/* Returns every Python process, with its use of the CPU. */
ms_process_list ms_process_list_pythons(const struct ms_survey *survey);
/* Sets the use of the CPU, which it watches for a moment. */
void ms_process_list_measure(ms_process_list *list);

/* Returns a heading, and a line for each process. With @is_brief, programs lose their folders. */
ms_texts ms_process_list_lines(const ms_process_list *list, bool is_brief);
/* Prints those lines, and cuts them to the width of a terminal. */
void ms_process_list_print(FILE *out, const ms_process_list *list);
/* Returns sentences on what could not be seen of the Python processes, or that may be Python. */
ms_texts ms_survey_notes(const struct ms_survey *survey);
void ms_texts_free(ms_texts *lines);
