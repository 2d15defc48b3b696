/* A CPython that is only bytes: one thread, with two activations of one frame each. */
#pragma once

#include "memory.h"
#include "memspy/python/runtime.h"

#define AT(offset) (MEMORY_START + (offset))
#define STATE AT(0x400)
#define RUNTIME AT(0x5000)
#define INTERPRETER AT(0x6000)
#define GLOBALS AT(0x8000)
#define KEYS (GLOBALS + 0x100)
#define PTHREAD 0x7000
#define INNER_CFRAME AT(0x1000)
#define OUTER_CFRAME AT(0x1200)
#define SHIM_OFFSET 0x40 /* from its cframe */
#define INNER_FRAME AT(0x2100)
#define OUTER_FRAME AT(0x2000)
#define CODE AT(0x3000)
#define NAME AT(0x3200)
#define LINES AT(0x3300)
#define CODE_TYPE AT(0x4000)
#define STR_TYPE AT(0x4200)

/* Lays it out in @memory, as release 3.@minor would, up to 3.12. */
struct ms_runtime build_interpreter(struct memory *memory, unsigned minor);
