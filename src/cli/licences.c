/* Embeds the text that main.c prints for --licenses. */
#include "memspy/base/embed.h"

/* A static build names a file that has its libraries' notices too. */
#ifndef MS_LICENCES
#define MS_LICENCES "COPYING"
#endif

MS_EMBED(ms_licences, MS_FILE(MS_LICENCES));
