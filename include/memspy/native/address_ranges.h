/*
 * Searches .debug_aranges, for dwarf.c. libdw's search first reads the header of every unit, for
 * which all of .debug_info would have to be inflated.
 */
#pragma once

#include <stdbool.h>

#include "memspy/base/buffer.h"

/*
 * Sets *@ret to the offset in .debug_info of the unit that has @address. False if @table has none,
 * or is not in the form that compilers give it: DWARF of 32 bits, with addresses of 64.
 */
bool ms_address_ranges_find(struct ms_bytes table, uint64_t address, uint64_t *ret);
