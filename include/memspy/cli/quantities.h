/*
 * Parses durations, sizes, rates and percentages for the options, as users type them and as memspy
 * prints them. Case and spaces do not matter. Each parser returns NULL, or else why the text is
 * refused.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

const char *ms_skip_spaces(const char *text);
/* Skips spaces and then @word, unless more letters follow it. Leaves *@text alone if false. */
bool ms_take_word(const char **text, const char *word);
/* A plain decimal number. Returns what follows it, or NULL. */
const char *ms_take_decimal(const char *text, double *ret);

/* "30", "500ms", "5min", "1h 30m", "1:30:00" or "PT90S", in nanoseconds. It may be zero. */
const char *ms_parse_duration(const char *text, uint64_t *ret);
/* "500K", "2gb", "2Gi" or "1.5 GiB", in bytes. Every unit is a power of 1024. */
const char *ms_parse_size(const char *text, double *ret);
/* "100", "100hz", "100/s" or "1kHz", in hertz. */
const char *ms_parse_rate(const char *text, double *ret);
/* "2" or "2%". */
const char *ms_parse_percent(const char *text, double *ret);
