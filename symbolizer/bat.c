#include "symbolizer/bat.h"

#include "core/cursor.h"
#include "core/numbers.h"
#include "core/sorted.h"

enum { NOTE_TYPE_BAT = 1, HASH_SIZE = 8 };

struct bat {
    GArray *functions; // struct bat_function; by address once parsed.
};

struct parser {
    struct cursor c;
    uint64_t address;
    GArray *functions;
};

static void read_entries(struct parser *p, struct bat_function *function, uint64_t skew) {
    struct cursor *c = &p->c;
    uint64_t count = cursor_uleb(c), unmoved = cursor_uleb(c);
    c->failed |= unmoved > count;
    if (!cursor_expect(c, count, 1))
        return;
    const uint8_t *mask = cursor_bytes(c, (unmoved + 7) / 8);
    struct bat_entry *entries = g_new(struct bat_entry, count);
    function->entries = entries;
    function->entry_count = count;
    uint64_t value = 0;
    for (size_t i = 0; i < count && !c->failed; i++) {
        p->address += cursor_uleb(c);
        uint64_t output = p->address - function->address;
        if (i < unmoved)
            value = (output + skew) << 1 | (mask[i / 8] >> i % 8 & 1);
        else
            value += cursor_sleb(c);
        entries[i] = (struct bat_entry){output, (uint32_t)value >> 1, value & 1};
        c->failed |= i && entries[i].output < entries[i - 1].output;
        if (!entries[i].is_branch) {
            cursor_bytes(c, HASH_SIZE);
            cursor_uleb(c);
        }
    }
}

static void read_table(struct parser *p, bool is_cold) {
    struct cursor *c = &p->c;
    size_t hot_count = p->functions->len;
    uint64_t parent = 0;
    for (uint64_t left = cursor_uleb(c); left && !c->failed; left--) {
        p->address += cursor_uleb(c);
        struct bat_function function = {p->address, p->address};
        uint64_t skew = 0, secondary_entries = 0;
        if (is_cold) {
            parent += cursor_uleb(c);
            skew = cursor_uleb(c);
            c->failed |= parent >= hot_count;
            if (!c->failed)
                function.parent = g_array_index(p->functions, struct bat_function, parent).address;
        } else {
            cursor_bytes(c, HASH_SIZE);
            cursor_uleb(c);
            secondary_entries = cursor_uleb(c);
        }
        read_entries(p, &function, skew);
        g_array_append_val(p->functions, function);
        for (; secondary_entries && !c->failed; secondary_entries--)
            cursor_uleb(c);
    }
}

static int compare_functions(const void *left, const void *right) {
    return COMPARE(((const struct bat_function *)left)->address,
                   ((const struct bat_function *)right)->address);
}

fdotap_error *bat_parse(const void *note, size_t size, bat **ret) {
    g_autoptr(bat) tables = g_new(bat, 1);
    tables->functions = g_array_new(false, false, sizeof(struct bat_function));
    struct cursor c = cursor_over(note, size);
    uint64_t name_size = cursor_le32(&c), payload_size = cursor_le32(&c), type = cursor_le32(&c);
    cursor_bytes(&c, (name_size + 3) / 4 * 4);
    c.failed |= type != NOTE_TYPE_BAT;
    struct parser p = {cursor_slice(&c, payload_size), .functions = tables->functions};
    read_table(&p, false);
    read_table(&p, true);
    if (p.c.failed)
        return error_with_hint(
            error_new(FDOTAP_ERR_MALFORMED,
                      "the address translation note is damaged or of an unknown layout"),
            "optimize the original again, with --enable-bat and llvm-bolt 19 or later");
    g_array_sort(tables->functions, compare_functions);
    *ret = g_steal_pointer(&tables);
    return NULL;
}

void bat_free(bat *tables) {
    if (!tables)
        return;
    for (size_t i = 0; i < tables->functions->len; i++)
        g_free((void *)g_array_index(tables->functions, struct bat_function, i).entries);
    g_array_unref(tables->functions);
    g_free(tables);
}

const struct bat_function *bat_function_at(const bat *tables, uint64_t address) {
    const struct bat_function *all = (const struct bat_function *)tables->functions->data;
    return FIND_SORTED(all, tables->functions->len, .address, address);
}

size_t bat_entries_up_to(const struct bat_function *function, uint64_t offset) {
    return COUNT_UP_TO(function->entries, function->entry_count, .output, offset);
}

uint64_t bat_translate(const struct bat_function *function, uint64_t offset, bool is_source) {
    size_t count = bat_entries_up_to(function, offset);
    if (!count)
        return offset;
    const struct bat_entry *entry = &function->entries[count - 1];
    return is_source ? entry->input : entry->input + (offset - entry->output);
}
