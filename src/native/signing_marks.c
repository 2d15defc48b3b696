#include "memspy/native/signing_marks.h"

#include <dwarf.h>
#include <string.h>

#include "memspy/base/alloc.h"

/* DW_CFA_AARCH64_negate_ra_state, and the same with the program counter as a second modifier. */
#define MARK 0x2d
#define MARK_WITH_PC 0x2c
/* Bounds the work for a hostile table. The evaluator's instructions take a few kilobytes. */
#define PROGRAM_SIZE_MAX (UINT64_C(1) << 20)

/* Returns the operands of @opcode: a digit for so many bytes, n for a LEB128, b for a block. */
static const char *operands_of(uint8_t opcode)
{
    static const char *const operands[DW_CFA_high_user + 1] = {
        [DW_CFA_set_loc] = "4",
        [DW_CFA_advance_loc1] = "1",
        [DW_CFA_advance_loc2] = "2",
        [DW_CFA_advance_loc4] = "4",
        [DW_CFA_offset_extended] = "nn",
        [DW_CFA_restore_extended] = "n",
        [DW_CFA_undefined] = "n",
        [DW_CFA_same_value] = "n",
        [DW_CFA_register] = "nn",
        [DW_CFA_def_cfa] = "nn",
        [DW_CFA_def_cfa_register] = "n",
        [DW_CFA_def_cfa_offset] = "n",
        [DW_CFA_def_cfa_expression] = "b",
        [DW_CFA_expression] = "nb",
        [DW_CFA_offset_extended_sf] = "nn",
        [DW_CFA_def_cfa_sf] = "nn",
        [DW_CFA_def_cfa_offset_sf] = "n",
        [DW_CFA_val_offset] = "nn",
        [DW_CFA_val_offset_sf] = "nn",
        [DW_CFA_val_expression] = "nb",
        [DW_CFA_GNU_args_size] = "n",
    };
    if (opcode > DW_CFA_high_user)
        return (opcode & ~DW_CFA_high_user) == DW_CFA_offset ? "n" : "";
    return operands[opcode] ?: "";
}

/* Returns the position after an operand of @kind at @at, which may be past @size. */
static size_t skip_operand(const uint8_t *program, size_t size, size_t at, char kind)
{
    if (kind != 'n' && kind != 'b')
        return at + (size_t)(kind - '0');
    uint32_t value = 0;
    for (unsigned shift = 0; at < size; shift += 7) {
        value |= shift < 28 ? (program[at] & 0x7fU) << shift : 0;
        if (program[at++] < 0x80)
            break;
    }
    return kind == 'b' ? at + value : at;
}

void ms_signing_marks_find(struct ms_signing_marks *marks, struct ms_reader *tables,
                           const void *unwind_info)
{
    /* libunwind's dwarf_cie_info has always begun with the instructions of the CIE and the FDE. */
    struct ms_range programs[2];
    memcpy(programs, unwind_info, sizeof(programs));
    marks->addresses.count = 0;
    for (const struct ms_range *range = programs; range < programs + MS_COUNT(programs); range++) {
        size_t size = MS_MIN(range->end - range->start, PROGRAM_SIZE_MAX);
        ms_autofree uint8_t *program = ms_alloc(size + 1);
        size = ms_peek(tables, range->start, program, size) ? size : 0;
        for (size_t at = 0; at < size;) {
            if (program[at] == MARK || program[at] == MARK_WITH_PC)
                ms_vec_push(&marks->addresses, range->start + at);
            for (const char *kind = operands_of(program[at++]); *kind; kind++)
                at = skip_operand(program, size, at, *kind);
        }
    }
    ms_vec_sort(&marks->addresses, ms_compare_keys);
}

uint64_t ms_signing_marks_hide(const struct ms_signing_marks *marks, uint64_t address,
                               uint64_t word)
{
    for (size_t i = ms_vec_count_up_to(&marks->addresses, address + sizeof(word) - 1);
         i-- > 0 && marks->addresses.items[i] >= address;)
        word &= ~(UINT64_C(0xff) << (marks->addresses.items[i] - address) * 8);
    return word;
}
