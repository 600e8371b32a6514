// A stack table as a section of the recording; docs/stacks.md gives the layout.
#include "core/stack_table.h"

#include "core/bytes.h"

enum { MAX_OTHER_BINARIES = 1 << 14, MAX_ROWS = 1 << 26 };

static void put_binaries(GString *out, const GPtrArray *others) {
    put_uleb(out, others ? others->len : 0);
    for (size_t i = 0; others && i < others->len; i++) {
        const struct stack_binary *binary = others->pdata[i];
        put_le(out, binary->id.kind, 1);
        put_le(out, binary->id.size, 1);
        put_bytes(out, binary->id.bytes, binary->id.size);
        put_string(out, binary->path);
    }
}

static void put_frames(GString *out, const struct stack_table *table) {
    put_uleb(out, stack_table_frame_count(table));
    uint32_t previous_caller = STACK_ROOT;
    for (uint32_t i = 1; i <= stack_table_frame_count(table); i++) {
        const struct stack_frame *frame = stack_table_frame(table, i);
        put_uleb(out, frame->caller - previous_caller);
        put_uleb(out, stack_word_number(frame->site));
        put_uleb(out, stack_word_offset(frame->site));
        previous_caller = frame->caller;
    }
}

static void put_rows(GString *out, const struct stack_table *table, size_t key_words) {
    g_autoptr(GArray) rows = count_table_sorted(&table->rows);
    put_uleb(out, rows->len);
    uint64_t previous = 0;
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        uint64_t place = row->key[STACK_ROW_PLACE];
        put_uleb(out, stack_word_number(place) - stack_word_number(previous));
        put_difference(out, stack_word_offset(place), stack_word_offset(previous));
        for (size_t word = 1; word < key_words; word++)
            put_difference(out, row->key[word], stack_word_offset(place));
        put_uleb(out, row->value[0]);
        previous = place;
    }
}

void stack_table_encode(const struct stack_table *table, size_t key_words, GString *out) {
    struct stack_table ordered = stack_table_canonical(table);
    put_uleb(out, ordered.unit);
    put_binaries(out, ordered.others);
    put_frames(out, &ordered);
    put_rows(out, &ordered, key_words);
    stack_table_deinit(&ordered);
}

// Returns how many numbers of binaries there are.
static uint64_t read_binaries(struct stack_table *table, struct cursor *c) {
    uint64_t count = cursor_uleb(c);
    c->failed |= count > MAX_OTHER_BINARIES;
    for (uint64_t i = 0; i < count && !c->failed; i++) {
        uint8_t kind = cursor_u8(c);
        uint8_t size = cursor_u8(c);
        c->failed |= size > BINARY_ID_MAX_SIZE;
        const void *bytes = cursor_bytes(c, size);
        const char *path = cursor_string(c);
        if (c->failed)
            break;
        struct binary_id id = binary_id_make(kind, bytes, size);
        c->failed |= stack_table_other_binary(table, &id, path) != STACK_FIRST_OTHER_BINARY + i;
    }
    return STACK_FIRST_OTHER_BINARY + count;
}

static void read_frames(struct stack_table *table, uint64_t binaries, struct cursor *c) {
    uint64_t count = cursor_uleb(c), caller = STACK_ROOT;
    for (uint64_t number = 1; number <= count && !c->failed; number++) {
        caller += cursor_uleb(c);
        uint64_t binary = cursor_uleb(c);
        uint64_t offset = cursor_uleb(c);
        c->failed |= caller >= number || binary >= binaries || offset >> STACK_OFFSET_BITS;
        if (!c->failed)
            c->failed = stack_table_enter(table, caller, stack_word(binary, offset)) != number;
    }
}

static void read_rows(struct stack_table *table, size_t key_words, struct cursor *c) {
    uint64_t count = cursor_uleb(c), frame = STACK_ROOT, offset = 0;
    c->failed |= count > MAX_ROWS;
    if (!cursor_expect(c, count, key_words + 2))
        return;
    count_table_reserve(&table->rows, count);
    struct count_batch batch = {0};
    for (uint64_t i = 0; i < count && !c->failed; i++) {
        frame += cursor_uleb(c);
        offset = cursor_difference(c, offset);
        struct count_row row = {.key = {stack_word(frame, offset)}};
        for (size_t word = 1; word < key_words; word++)
            row.key[word] = cursor_difference(c, offset);
        row.value[0] = cursor_uleb(c);
        c->failed |= !frame || frame > stack_table_frame_count(table);
        c->failed |= offset >> STACK_OFFSET_BITS || !row.value[0];
        if (!c->failed)
            *count_batch_next(&batch, &table->rows) = row;
    }
    count_batch_flush(&batch);
}

void stack_table_decode(struct stack_table *table, size_t key_words, struct cursor *c) {
    c->failed |= table->unit != 0;
    table->unit = cursor_uleb(c);
    c->failed |= !table->unit;
    read_frames(table, read_binaries(table, c), c);
    read_rows(table, key_words, c);
}
