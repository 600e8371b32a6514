#include "writer/sample/extbinary.h"

#include "core/cursor.h"
#include "core/log.h"
#include "writer/sample/context_names.h"
#include "writer/sample/formats.h"

#include <inttypes.h>
#include <stdio.h>
#include <zlib.h>

// Real sections shrink to a tenth at best. The limit keeps a small file from taking gigabytes.
enum { MAX_COMPRESSION_RATIO = 200, ALWAYS_UNPACKED = 1 << 20 };

// The names of contexts are spelled out. A frame takes at least 3 bytes of its section.
enum { MAX_CONTEXT_GROWTH = 1000 };

struct reader {
    sample_profile *profile;
    GPtrArray *names, *contexts;
    const char *whole; // What the cursors are over, for messages.
    bool has_profiles, has_vtables, has_metadata;
};

bool extbinary_recognizes(const uint8_t *head, size_t size) {
    struct cursor c = cursor_over(head, size);
    uint64_t magic = cursor_uleb(&c);
    return magic == EXTBINARY_MAGIC || magic == OLD_BINARY_MAGIC;
}

// A number of items that take at least `item_size` bytes each; 0 if they cannot be there.
static uint64_t read_count(struct cursor *c, size_t item_size) {
    uint64_t count = cursor_uleb(c);
    return cursor_expect(c, count, item_size) ? count : 0;
}

// The summary is made anew from the records, so only its flags matter.
static fdotap_error *read_summary(struct reader *reader, struct cursor *c, uint64_t flags) {
    if (reader->has_profiles)
        return error_new(FDOTAP_ERR_BAD_HEADER, "the profile's summary follows its functions");
    reader->has_vtables = flags & SUMMARY_VTABLES;
    reader->profile->encoding.contexts = flags & SUMMARY_FULL_CONTEXT;
    reader->profile->encoding.preinlined = flags & SUMMARY_PREINLINED;
    reader->profile->encoding.partial = flags & SUMMARY_PARTIAL;
    reader->profile->encoding.flow_sensitive = flags & SUMMARY_FLOW_SENSITIVE;
    for (int field = 0; field < 5; field++)
        cursor_uleb(c);
    for (uint64_t words = 3 * read_count(c, 3); words; words--)
        cursor_uleb(c);
    return c->failed ? sample_error_truncated("summary", c, reader->whole) : NULL;
}

static fdotap_error *read_names(struct reader *reader, struct cursor *c, uint64_t flags) {
    sample_profile *profile = reader->profile;
    profile->encoding.md5 = profile->names_are_hashes = flags & NAMES_MD5;
    profile->encoding.unique_names = flags & NAMES_UNIQUE_SUFFIX;
    uint64_t count = read_count(c, 1);
    if (flags & NAMES_IN_SPANS) {
        count += read_count(c, 1);
        count += read_count(c, 1);
        c->failed |= !(flags & NAMES_FIXED_LENGTH) || cursor_left(c) != count * sizeof(uint64_t);
    }
    for (uint64_t left = count; left && !c->failed; left--) {
        char digits[24];
        const char *name = digits;
        if (flags & NAMES_MD5)
            snprintf(digits, sizeof digits, "%" PRIu64,
                     flags & NAMES_FIXED_LENGTH ? cursor_le64(c) : cursor_uleb(c));
        else
            name = cursor_string(c);
        if (name)
            g_ptr_array_add(reader->names,
                            (void *)sample_profile_string(profile, name, strlen(name)));
    }
    return c->failed ? sample_error_truncated("table of names", c, reader->whole) : NULL;
}

static const char *read_one_of(const GPtrArray *names, struct cursor *c) {
    uint64_t index = cursor_uleb(c);
    c->failed |= index >= names->len;
    return c->failed ? "" : names->pdata[index];
}

static const char *read_name(struct reader *reader, struct cursor *c) {
    return read_one_of(reader->names, c);
}

static const char *read_top_level_name(struct reader *reader, struct cursor *c) {
    return read_one_of(reader->profile->encoding.contexts ? reader->contexts : reader->names, c);
}

static inline uint64_t read_place(struct cursor *c) {
    uint64_t line = cursor_uleb(c), discriminator = cursor_uleb(c);
    c->failed |= line > SAMPLE_MAX_LINE_OFFSET || discriminator > UINT32_MAX;
    return sample_place(line, discriminator);
}

static fdotap_error *read_contexts(struct reader *reader, struct cursor *c) {
    g_autoptr(GString) name = g_string_new(NULL);
    uint64_t room = (uint64_t)c->size * MAX_CONTEXT_GROWTH;
    for (uint64_t left = c->size ? read_count(c, 4) : 0; left && !c->failed; left--) {
        g_string_truncate(name, 0);
        uint64_t frames = read_count(c, 3);
        c->failed |= !frames;
        for (; frames && !c->failed; frames--) {
            struct context_frame frame = {.name = read_name(reader, c)};
            frame.place = read_place(c);
            c->failed |= !*frame.name || strstr(frame.name, "@ ") || strstr(frame.name, " @");
            if (frames > 1)
                context_name_add_caller(name, frame);
            else
                g_string_append(name, frame.name);
            if (name->len > room)
                return error_new(FDOTAP_ERR_TOO_LARGE,
                                 "the names of its contexts would take more than the limit of %d "
                                 "times the size of their table",
                                 MAX_CONTEXT_GROWTH);
        }
        room -= name->len;
        g_ptr_array_add(reader->contexts,
                        (void *)sample_profile_string(reader->profile, name->str, name->len));
    }
    return c->failed ? sample_error_truncated("table of contexts", c, reader->whole) : NULL;
}

static void read_vtables(struct reader *reader, struct cursor *c, struct sample_node *node) {
    for (uint64_t sites = read_count(c, 3); sites && !c->failed; sites--) {
        uint64_t place = read_place(c);
        for (uint64_t vtables = read_count(c, 2); vtables && !c->failed; vtables--) {
            const char *vtable = read_name(reader, c);
            sample_node_add_vtable(node, place, vtable, cursor_uleb(c));
        }
    }
}

static fdotap_error *read_body(struct reader *reader, struct cursor *c, struct sample_node *node,
                               unsigned depth) {
    if (depth > SAMPLE_MAX_DEPTH)
        return sample_error_too_deep();
    node->total = cursor_uleb(c);
    for (uint64_t records = read_count(c, 4); records && !c->failed; records--) {
        uint64_t place = read_place(c);
        sample_node_add_record(node, place, cursor_uleb(c));
        for (uint64_t calls = read_count(c, 2); calls && !c->failed; calls--) {
            const char *target = read_name(reader, c);
            sample_node_add_call(node, place, target, cursor_uleb(c));
        }
    }
    for (uint64_t children = read_count(c, 6); children && !c->failed; children--) {
        uint64_t place = read_place(c);
        struct sample_node *child = sample_node_add_child(node, place, read_name(reader, c));
        TRY(read_body(reader, c, child, depth + 1));
    }
    if (reader->has_vtables)
        read_vtables(reader, c, node);
    return NULL;
}

static fdotap_error *read_profiles(struct reader *reader, struct cursor *c) {
    reader->has_profiles = true;
    while (cursor_left(c)) {
        uint64_t head = cursor_uleb(c);
        struct sample_node *function =
            sample_node_add_child(&reader->profile->top, 0, read_top_level_name(reader, c));
        function->head = head;
        TRY(read_body(reader, c, function, 0));
    }
    return c->failed ? sample_error_truncated("functions", c, reader->whole) : NULL;
}

// `node` is NULL for a body that has facts but no counts.
static fdotap_error *read_facts(struct reader *reader, struct cursor *c, uint64_t flags,
                                struct sample_node *node, unsigned depth) {
    if (depth > SAMPLE_MAX_DEPTH)
        return sample_error_too_deep();
    uint64_t checksum = flags & METADATA_PROBES ? cursor_uleb(c) : 0;
    uint64_t attributes = flags & METADATA_ATTRIBUTES ? cursor_uleb(c) : 0;
    c->failed |= attributes > UINT32_MAX;
    if (node) {
        node->checksum = checksum;
        node->attributes = attributes;
    }
    if (reader->profile->encoding.contexts)
        return NULL;
    for (uint64_t children = read_count(c, 4); children && !c->failed; children--) {
        uint64_t place = read_place(c);
        const char *name = read_name(reader, c);
        struct sample_node *child = node ? sample_node_find(node, place, name) : NULL;
        TRY(read_facts(reader, c, flags, child, depth + 1));
    }
    return NULL;
}

static fdotap_error *read_metadata(struct reader *reader, struct cursor *c, uint64_t flags) {
    if (!(flags & (METADATA_PROBES | METADATA_ATTRIBUTES)))
        return NULL;
    if (!reader->has_profiles || reader->has_metadata)
        return error_new(FDOTAP_ERR_BAD_HEADER,
                         "the profile's metadata does not follow its functions, once");
    reader->has_metadata = true;
    struct sample_node *top = &reader->profile->top;
    reader->profile->encoding.probes = flags & METADATA_PROBES;
    sample_node_normalize(top, RECORDS_ADD);
    while (cursor_left(c)) {
        const char *name = read_top_level_name(reader, c);
        TRY(read_facts(reader, c, flags, sample_node_find(top, 0, name), 0));
    }
    return c->failed ? sample_error_truncated("metadata", c, reader->whole) : NULL;
}

static fdotap_error *read_symbols(struct reader *reader, struct cursor *c, uint64_t flags) {
    if (flags & SYMBOLS_MD5 && c->size) {
        log_warning("a symbol list of %zu hashes is left out, since version %d can list only names",
                    c->size / sizeof(uint64_t), EXTBINARY_VERSION);
        return NULL;
    }
    while (cursor_left(c)) {
        const char *name = cursor_string(c);
        if (name)
            sample_profile_add_symbol(reader->profile, name);
    }
    return c->failed ? sample_error_truncated("symbol list", c, reader->whole) : NULL;
}

// Points the cursor at the unpacked bytes, which the caller frees.
static fdotap_error *unpack(struct cursor *c, Bytef **ret) {
    uint64_t size = cursor_uleb(c), packed_size = cursor_uleb(c);
    const Bytef *packed = cursor_bytes(c, packed_size);
    if (!packed)
        return sample_error_truncated("compressed data", c, "section");
    if (size > ALWAYS_UNPACKED && size / MAX_COMPRESSION_RATIO > packed_size)
        return error_new(FDOTAP_ERR_TOO_LARGE,
                         "a section would unpack to more than the limit of %d times its size",
                         MAX_COMPRESSION_RATIO);
    uLong unpacked_size = size;
    *ret = g_try_malloc(MAX(size, 1));
    if (!*ret || uncompress(*ret, &unpacked_size, packed, packed_size) || unpacked_size != size)
        return sample_error_truncated("compressed data", c, "section");
    *c = cursor_over(*ret, size);
    return NULL;
}

static fdotap_error *read_section(struct reader *reader, uint64_t type, uint64_t flags,
                                  struct cursor *c) {
    g_autofree Bytef *unpacked = NULL;
    if (flags & SECTION_COMPRESSED && c->size)
        TRY(unpack(c, &unpacked));
    switch (type) {
    case SECTION_SUMMARY:
        reader->profile->encoding.compressed = flags & SECTION_COMPRESSED;
        return read_summary(reader, c, flags);
    case SECTION_NAMES:
        return read_names(reader, c, flags);
    case SECTION_CONTEXTS:
        return read_contexts(reader, c);
    case SECTION_PROFILES:
        return read_profiles(reader, c);
    case SECTION_SYMBOLS:
        return read_symbols(reader, c, flags);
    case SECTION_METADATA:
        return read_metadata(reader, c, flags);
    default:
        return NULL;
    }
}

static fdotap_error *read_sections(struct reader *reader, struct cursor *table) {
    uint64_t count = cursor_le64(table), unclaimed = table->size;
    if (!cursor_expect(table, count, 4 * sizeof(uint64_t)))
        return sample_error_truncated("table of sections", table, "file");
    for (; count; count--) {
        uint64_t type = cursor_le64(table), flags = cursor_le64(table);
        struct cursor file = cursor_over(table->data, table->size);
        cursor_seek(&file, cursor_le64(table));
        struct cursor section = cursor_slice(&file, cursor_le64(table));
        if (section.failed)
            return sample_error_truncated("sections", table, "file");
        if (__builtin_sub_overflow(unclaimed, section.size, &unclaimed))
            return error_new(FDOTAP_ERR_BAD_HEADER, "the profile's sections overlap");
        TRY(read_section(reader, type, flags, &section));
    }
    if (!reader->has_profiles)
        return error_new(FDOTAP_ERR_BAD_HEADER, "the profile has no section of functions");
    return NULL;
}

fdotap_error *extbinary_read(const void *data, size_t size, sample_profile **ret) {
    if (!extbinary_recognizes(data, size))
        return error_new(FDOTAP_ERR_BAD_MAGIC, "not an LLVM sample profile");
    struct cursor c = cursor_over(data, size);
    uint64_t magic = cursor_uleb(&c), version = cursor_uleb(&c);
    if (c.failed)
        return sample_error_truncated("header", &c, "file");
    if (version < EXTBINARY_VERSION || version > EXTBINARY_NEWEST_VERSION)
        return error_with_hint(error_new(FDOTAP_ERR_VERSION,
                                         "the profile has version %" PRIu64
                                         ", and fdotap reads %d and %d",
                                         version, EXTBINARY_VERSION, EXTBINARY_NEWEST_VERSION),
                               "have the llvm-profdata of its release convert it: llvm-profdata "
                               "merge --sample --text");
    g_autoptr(sample_profile) profile =
        sample_profile_new((struct sample_encoding){.format = SAMPLE_LLVM_EXTBINARY});
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GPtrArray) contexts = g_ptr_array_new();
    struct reader reader = {
        .profile = profile,
        .names = names,
        .contexts = contexts,
        .whole = magic == EXTBINARY_MAGIC ? "section" : "file",
    };
    if (magic == EXTBINARY_MAGIC) {
        TRY(read_sections(&reader, &c));
    } else {
        TRY(read_summary(&reader, &c, 0));
        TRY(read_names(&reader, &c, 0));
        TRY(read_profiles(&reader, &c));
    }
    sample_node_normalize(&profile->top, RECORDS_ADD);
    *ret = g_steal_pointer(&profile);
    return NULL;
}
