#include "memspy/native/line_program.h"

#include <dwarf.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/vec.h"

/* Rows between checkpoints. Fewer would take more memory, and more would slow each lookup. */
#define ROWS_PER_STRETCH 128
/* Fields in one file entry. Compilers use about four. */
#define FORMATS_MAX 16

/* Reading past the end gives zeros, and leaves the cursor there. */
struct cursor {
    const uint8_t *at;
    const uint8_t *end;
};

static void skip(struct cursor *cursor, uint64_t size)
{
    cursor->at += MS_MIN(size, (uint64_t)(cursor->end - cursor->at));
}

static uint64_t take_fixed(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    if (size <= sizeof(value) && size <= (size_t)(cursor->end - cursor->at))
        memcpy(&value, cursor->at, size);
    skip(cursor, size);
    return value;
}

static inline uint64_t take_leb128(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; cursor->at < cursor->end && shift < 64;) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
        if (!(byte & 0x80))
            return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
    }
    return value;
}

/* NULL if it has no end. */
static const char *take_string(struct cursor *cursor)
{
    const uint8_t *start = cursor->at;
    const uint8_t *nul =
        start < cursor->end ? memchr(start, 0, (size_t)(cursor->end - start)) : NULL;
    cursor->at = nul ? nul + 1 : cursor->end;
    return nul ? (const char *)start : NULL;
}

static struct cursor cursor_at(struct ms_bytes bytes, uint64_t offset)
{
    return offset < bytes.size
               ? (struct cursor){.at = bytes.data + offset, .end = bytes.data + bytes.size}
               : (struct cursor){0};
}

struct row {
    uint64_t address;
    uint64_t file;
    uint64_t line;
    const uint8_t *next; /* the instruction after the one that made it */
    bool ends_sequence;
};

struct path {
    const char *name;
    uint64_t folder;
};

typedef MS_VEC(struct path) path_list;

struct ms_line_program {
    uint8_t address_unit;
    uint8_t opcode_base;
    const uint8_t *operand_counts;
    struct {
        uint16_t address;
        int16_t line;
    } steps[UINT8_MAX + 1]; /* of each special opcode */
    struct cursor code;
    path_list folders;
    path_list files;
    bool indexed;
    MS_VEC(struct row) stretches; /* the first row of each, by address */
};

static void read_old_paths(struct cursor *header, path_list *paths, bool are_files)
{
    /* Number 0 is the unit's own folder, and no file at all. */
    ms_vec_push(paths, (struct path){0});
    for (const char *name; (name = take_string(header)) && *name;) {
        ms_vec_push(paths, (struct path){name, are_files ? take_leb128(header, false) : 0});
        for (int i = 0; are_files && i < 2; i++)
            take_leb128(header, false);
    }
}

static bool take_value(struct cursor *header, const struct ms_line_sections *sections,
                       size_t offset_size, uint64_t form, struct path *ret)
{
    struct cursor elsewhere;
    switch (form) {
    case DW_FORM_string:
        ret->name = take_string(header);
        return true;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
        elsewhere = cursor_at(form == DW_FORM_strp ? sections->str : sections->line_str,
                              take_fixed(header, offset_size));
        ret->name = take_string(&elsewhere);
        return true;
    case DW_FORM_udata:
        ret->folder = take_leb128(header, false);
        return true;
    case DW_FORM_data1:
    case DW_FORM_data2:
        ret->folder = take_fixed(header, form == DW_FORM_data1 ? 1 : 2);
        return true;
    case DW_FORM_data4:
    case DW_FORM_data8:
    case DW_FORM_data16:
        skip(header, form == DW_FORM_data4 ? 4 : form == DW_FORM_data8 ? 8 : 16);
        return true;
    case DW_FORM_block:
        skip(header, take_leb128(header, false));
        return true;
    default:
        return false;
    }
}

static bool read_paths(struct cursor *header, const struct ms_line_sections *sections,
                       size_t offset_size, path_list *paths)
{
    uint64_t contents[FORMATS_MAX];
    uint64_t forms[FORMATS_MAX];
    size_t format_count = take_fixed(header, 1);
    if (format_count > FORMATS_MAX)
        return false;
    for (size_t i = 0; i < format_count; i++) {
        contents[i] = take_leb128(header, false);
        forms[i] = take_leb128(header, false);
    }
    for (uint64_t count = take_leb128(header, false);
         count && format_count && header->at < header->end; count--) {
        struct path path = {0};
        for (size_t i = 0; i < format_count; i++) {
            struct path value = {0};
            if (!take_value(header, sections, offset_size, forms[i], &value))
                return false;
            path.name = contents[i] == DW_LNCT_path ? value.name : path.name;
            path.folder = contents[i] == DW_LNCT_directory_index ? value.folder : path.folder;
        }
        ms_vec_push(paths, path);
    }
    return true;
}

static bool read_header(struct ms_line_program *program, const struct ms_line_sections *sections,
                        struct cursor header)
{
    uint64_t length = take_fixed(&header, 4);
    size_t offset_size = length == UINT32_MAX ? 8 : 4;
    length = offset_size == 8 ? take_fixed(&header, 8) : length;
    if (length > (uint64_t)(header.end - header.at))
        return false;
    header.end = header.at + length;
    uint64_t version = take_fixed(&header, 2);
    skip(&header, version >= 5 ? 2 : 0);
    uint64_t header_length = take_fixed(&header, offset_size);
    program->code = header;
    skip(&program->code, header_length);
    header.end = program->code.at;

    program->address_unit = (uint8_t)take_fixed(&header, 1);
    skip(&header, version >= 4 ? 2 : 1);
    int8_t line_base = (int8_t)take_fixed(&header, 1);
    uint8_t line_range = (uint8_t)take_fixed(&header, 1);
    program->opcode_base = (uint8_t)take_fixed(&header, 1);
    program->operand_counts = header.at;
    skip(&header, (uint64_t)program->opcode_base - 1);
    if (version < 2 || version > 5 || !line_range || header.at == header.end)
        return false;
    for (int step = 0; step + program->opcode_base <= UINT8_MAX; step++) {
        program->steps[step + program->opcode_base].address =
            (uint16_t)(step / line_range * program->address_unit);
        program->steps[step + program->opcode_base].line = (int16_t)(line_base + step % line_range);
    }
    if (version == 5)
        return read_paths(&header, sections, offset_size, &program->folders) &&
               read_paths(&header, sections, offset_size, &program->files);
    read_old_paths(&header, &program->folders, false);
    read_old_paths(&header, &program->files, true);
    return true;
}

struct ms_line_program *ms_line_program_open(const struct ms_line_sections *sections,
                                             uint64_t offset)
{
    struct ms_line_program *program = ms_alloc(sizeof(*program));
    if (offset < sections->line.size &&
        read_header(program, sections, cursor_at(sections->line, offset)))
        return program;
    ms_line_program_close(program);
    return NULL;
}

void ms_line_program_close(struct ms_line_program *program)
{
    if (!program)
        return;
    ms_vec_free(&program->folders);
    ms_vec_free(&program->files);
    ms_vec_free(&program->stretches);
    free(program);
}

/* Runs an instruction that is not a special one. Returns whether it makes a row. */
static inline __attribute__((always_inline)) bool
run_standard(const struct ms_line_program *program, struct cursor *code, uint8_t opcode,
             struct row *row)
{
    switch (opcode) {
    case 0: {
        uint64_t length = take_leb128(code, false);
        struct cursor operands = *code;
        skip(code, length);
        uint64_t extended = length ? take_fixed(&operands, 1) : 0;
        if (extended == DW_LNE_set_address)
            row->address = take_fixed(&operands, length - 1);
        return row->ends_sequence = extended == DW_LNE_end_sequence;
    }
    case DW_LNS_copy:
        return true;
    case DW_LNS_negate_stmt:
        return false;
    case DW_LNS_set_column:
        take_leb128(code, false);
        return false;
    case DW_LNS_advance_pc:
        row->address += take_leb128(code, false) * program->address_unit;
        return false;
    case DW_LNS_advance_line:
        row->line += take_leb128(code, true);
        return false;
    case DW_LNS_set_file:
        row->file = take_leb128(code, false);
        return false;
    case DW_LNS_const_add_pc:
        row->address += program->steps[UINT8_MAX].address;
        return false;
    case DW_LNS_fixed_advance_pc:
        row->address += take_fixed(code, 2);
        return false;
    default:
        for (uint8_t i = 0; i < program->operand_counts[opcode - 1]; i++)
            take_leb128(code, false);
        return false;
    }
}

static inline __attribute__((always_inline)) bool next_row(const struct ms_line_program *program,
                                                           struct row *row)
{
    struct cursor code = {.at = row->next, .end = program->code.end};
    if (row->ends_sequence)
        *row = (struct row){.file = 1, .line = 1};
    bool made = false;
    while (!made && code.at < code.end) {
        uint8_t opcode = *code.at++;
        made = opcode >= program->opcode_base;
        if (made) {
            row->address += program->steps[opcode].address;
            row->line += (uint64_t)program->steps[opcode].line;
        } else {
            made = run_standard(program, &code, opcode, row);
        }
    }
    row->next = code.at;
    return made;
}

static void index_stretches(struct ms_line_program *program)
{
    struct row row = {.next = program->code.at, .ends_sequence = true};
    bool discarded = false;
    for (size_t rows = 0; next_row(program, &row); rows = row.ends_sequence ? 0 : rows + 1) {
        /* The linker moves the code that it discards to address 0. */
        discarded = rows ? discarded : !row.address;
        if (rows % ROWS_PER_STRETCH == 0 && !row.ends_sequence && !discarded)
            ms_vec_push(&program->stretches, row);
    }
    ms_vec_sort(&program->stretches, ms_compare_keys);
    program->indexed = true;
}

bool ms_line_program_find(struct ms_line_program *program, uint64_t address, uint64_t *file,
                          uint64_t *line)
{
    if (!program->indexed)
        index_stretches(program);

    /* An empty sequence can start at the same address as the one that has the code. */
    const struct row *stretches = program->stretches.items;
    size_t count = ms_vec_count_up_to(&program->stretches, address);
    for (size_t i = count;
         i-- > 0 && stretches[i].address == stretches[count - 1].address && count - i <= 8;) {
        for (struct row row = stretches[i]; !row.ends_sequence;) {
            *file = row.file;
            *line = row.line;
            if (!next_row(program, &row))
                break;
            if (row.address > address)
                return true;
        }
    }
    return false;
}

char *ms_line_program_file(const struct ms_line_program *program, uint64_t file)
{
    const struct path *path = file < program->files.count ? &program->files.items[file] : NULL;
    if (!path || !path->name)
        return NULL;
    const char *folder =
        path->folder < program->folders.count ? program->folders.items[path->folder].name : NULL;
    return folder && path->name[0] != '/' ? ms_format("%s/%s", folder, path->name)
                                          : ms_strdup(path->name);
}
