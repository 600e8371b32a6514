#include "symbolizer/dwarf/mangle.h"

#include "core/sorted.h"
#include "symbolizer/dwarf/tree.h"

#include <dwarf.h>
#include <inttypes.h>

// These bound the work on a name, also if its types refer to each other in a circle.
#define MAX_DEPTH 64
#define MAX_STEPS 4096

#define UNNAMED_NAMESPACE "12_GLOBAL__N_1"
#define STRING_ABI "7__cxx11" // The inline namespace of libstdc++, which is also an ABI tag.

// An entry that lies in a namespace, a class or a function.
struct nesting {
    uint64_t offset, parent;
};
DEFINE_ARRAY(nesting_array, struct nesting);

struct mangler {
    dwarf_reader *reader;
    GHashTable *nestings; // A unit to its nesting_array, by offset.
    // The name at hand.
    GString *text;
    GString *plain;   // The same without substitutions, which tells equal parts.
    GPtrArray *parts; // The plain texts that may be substituted, in order.
    unsigned depth, steps;
    bool failed;
};

struct spelling {
    const char *source, *mangled;
};

static const struct spelling builtin_types[] = {
    {"bool", "b"},
    {"char", "c"},
    {"signed char", "a"},
    {"unsigned char", "h"},
    {"short int", "s"},
    {"short unsigned int", "t"},
    {"int", "i"},
    {"unsigned int", "j"},
    {"long int", "l"},
    {"long unsigned int", "m"},
    {"long long int", "x"},
    {"long long unsigned int", "y"},
    {"__int128", "n"},
    {"__int128 unsigned", "o"},
    {"float", "f"},
    {"double", "d"},
    {"long double", "e"},
    {"wchar_t", "w"},
    {"char8_t", "Du"},
    {"char16_t", "Ds"},
    {"char32_t", "Di"},
    {"decltype(nullptr)", "Dn"},
    {0},
};

// Those whose code does not depend on the number of operands.
static const struct spelling operators[] = {
    {"operator()", "cl"},
    {"operator[]", "ix"},
    {"operator=", "aS"},
    {"operator+=", "pL"},
    {"operator-=", "mI"},
    {"operator*=", "mL"},
    {"operator<<", "ls"},
    {"operator>>", "rs"},
    {"operator==", "eq"},
    {"operator<", "lt"},
    {"operator++", "pp"},
    {"operator->", "pt"},
    {0},
};

static const struct spelling standard_abbreviations[] = {
    {"St9allocator", "Sa"},
    {"St12basic_string", "Sb"},
    {"St12basic_stringIcSt11char_traitsIcESt9allocatorIcEE", "Ss"},
    {"St13basic_istreamIcSt11char_traitsIcEE", "Si"},
    {"St13basic_ostreamIcSt11char_traitsIcEE", "So"},
    {"St14basic_iostreamIcSt11char_traitsIcEE", "Sd"},
    {0},
};

static const char *spelling_of(const struct spelling *table, const char *source) {
    while (table->source && !g_str_equal(table->source, source))
        table++;
    return table->mangled;
}

static void free_nestings(void *nestings) {
    nesting_array_free(nestings);
}

mangler *mangler_new(dwarf_reader *reader) {
    mangler *m = g_new(mangler, 1);
    *m = (mangler){.reader = reader,
                   .nestings = g_hash_table_new_full(NULL, NULL, NULL, free_nestings),
                   .text = g_string_new(NULL),
                   .plain = g_string_new(NULL),
                   .parts = g_ptr_array_new_with_free_func(g_free)};
    return m;
}

void mangler_free(mangler *m) {
    g_hash_table_unref(m->nestings);
    g_string_free(m->text, true);
    g_string_free(m->plain, true);
    g_ptr_array_unref(m->parts);
    g_free(m);
}

// Finding entries.

static enum entry_step note_nesting(const struct entry *entry, void **parent, void *nestings) {
    if (!tag_may_hold_functions(entry->tag))
        return ENTRY_SKIP;
    if (*parent)
        nesting_array_append(nestings, (struct nesting){.offset = entry->offset,
                                                        .parent = GPOINTER_TO_SIZE(*parent)});
    *parent = GSIZE_TO_POINTER(entry->offset);
    return ENTRY_ENTER;
}

// False for an entry in the global namespace.
static bool find_parent(mangler *m, const struct entry *entry, struct entry *ret) {
    const dwarf_unit *unit = entry->unit;
    nesting_array *nestings = g_hash_table_lookup(m->nestings, unit);
    if (!nestings) {
        nestings = nesting_array_new();
        g_hash_table_insert(m->nestings, (void *)unit, nestings);
        if (entry_read(unit, unit->first_entry, ret))
            entries_walk(ret, note_nesting, nestings);
    }
    const struct nesting *found =
        FIND_SORTED(nestings->items, nestings->count, .offset, entry->offset);
    return found && entry_read(unit, found->parent, ret);
}

// False if the entry has no such field. Type units are not read.
static bool follow(mangler *m, const struct entry *entry, enum field field, struct entry *ret) {
    if (!entry_has(entry, field))
        return false;
    m->failed |= ++m->steps > MAX_STEPS || entry->forms[field] == DW_FORM_ref_sig8;
    m->failed = m->failed || !dwarf_reader_follow(m->reader, entry, field, ret);
    return !m->failed;
}

// The first declaration is the entry that lies in the right scope.
static struct entry declaration_of(mangler *m, const struct entry *entry) {
    struct entry declaration = *entry;
    while (follow(m, &declaration, FIELD_ORIGIN, &declaration)) {
    }
    return declaration;
}

// A type without its typedefs and qualifiers.
struct type {
    struct entry entry;
    bool is_void, is_const, is_volatile;
};

static struct type type_of(mangler *m, const struct entry *holder) {
    struct type type = {.entry = *holder};
    while (follow(m, &type.entry, FIELD_TYPE, &type.entry)) {
        uint32_t tag = type.entry.tag;
        type.is_const |= tag == DW_TAG_const_type;
        type.is_volatile |= tag == DW_TAG_volatile_type;
        if (tag != DW_TAG_const_type && tag != DW_TAG_volatile_type &&
            tag != DW_TAG_restrict_type && tag != DW_TAG_typedef)
            return type;
    }
    type.is_void = true;
    return type;
}

static enum entry_step note_child(const struct entry *entry, void **state, void *children) {
    offset_array_append(children, entry->offset);
    return ENTRY_SKIP;
}

static offset_array *children_of(const struct entry *parent) {
    offset_array *children = offset_array_new();
    entries_walk(parent, note_child, children);
    return children;
}

// Writing.

static void put(mangler *m, const char *text) {
    m->failed |= !text;
    g_string_append(m->text, text ?: "");
    g_string_append(m->plain, text ?: "");
}

static void put_identifier(mangler *m, const char *name) {
    int length = (int)strcspn(name, "<");
    g_autofree char *text = g_strdup_printf("%d%.*s", length, length, name);
    m->failed |= length == 0;
    put(m, text);
}

// Where a part of the name starts.
struct mark {
    size_t text, plain, parts;
};

static struct mark mark_here(const mangler *m) {
    return (struct mark){.text = m->text->len, .plain = m->plain->len, .parts = m->parts->len};
}

static void append_substitution(GString *text, unsigned index) {
    g_string_append_c(text, 'S');
    size_t start = text->len;
    for (unsigned rest = index - 1; index; rest /= 36) {
        g_string_insert_c(text, (gssize)start, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[rest % 36]);
        if (rest < 36)
            break;
    }
    g_string_append_c(text, '_');
}

// Ends a part that may be substituted. Returns whether it was.
static bool end_part(mangler *m, struct mark start) {
    const char *plain = m->plain->str + start.plain;
    const char *abbreviation = spelling_of(standard_abbreviations, plain);
    unsigned index;
    if (!abbreviation && !g_ptr_array_find_with_equal_func(m->parts, plain, g_str_equal, &index)) {
        g_ptr_array_add(m->parts, g_strdup(plain));
        return false;
    }
    g_string_truncate(m->text, start.text);
    g_ptr_array_set_size(m->parts, (int)start.parts);
    if (abbreviation)
        g_string_append(m->text, abbreviation);
    else
        append_substitution(m->text, index);
    return true;
}

static void put_type(mangler *m, const struct type *type);

static void put_type_of(mangler *m, const struct entry *holder) {
    struct type type = type_of(m, holder);
    put_type(m, &type);
}

static void put_template_value(mangler *m, const struct entry *parameter) {
    struct type type = type_of(m, parameter);
    type.is_const = false;
    int64_t value = (int64_t)entry_number(parameter, FIELD_CONST_VALUE);
    bool is_negative = value < 0 && parameter->forms[FIELD_CONST_VALUE] != DW_FORM_data8;
    g_autofree char *text = g_strdup_printf("%s%" PRIu64 "E", is_negative ? "n" : "",
                                            is_negative ? -(uint64_t)value : (uint64_t)value);
    m->failed |= !entry_has(parameter, FIELD_CONST_VALUE);
    put(m, "L");
    put_type(m, &type);
    put(m, text);
}

// Returns whether there were any.
static bool put_template_arguments(mangler *m, const struct entry *holder) {
    size_t start = m->plain->len;
    g_autoptr(offset_array) children = children_of(holder);
    struct entry child;
    for (size_t i = 0; i < children->count && entry_read(holder->unit, children->items[i], &child);
         i++) {
        m->failed |= child.tag == DW_TAG_GNU_template_template_param;
        if (child.tag == DW_TAG_template_type_parameter) {
            put_type_of(m, &child);
        } else if (child.tag == DW_TAG_template_value_parameter) {
            put_template_value(m, &child);
        } else if (child.tag == DW_TAG_GNU_template_parameter_pack &&
                   holder->tag != DW_TAG_GNU_template_parameter_pack) {
            put(m, "J");
            put_template_arguments(m, &child);
            put(m, "E");
        }
    }
    return m->plain->len > start;
}

// GCC leaves out the parameters of a template that was first declared without their names, as
// std::allocator is. Its base class has the same ones.
static bool put_arguments_of_base(mangler *m, const struct entry *class, const char *arguments) {
    struct entry child;
    if (!class->has_children || !entry_read(class->unit, class->end, &child) ||
        child.tag != DW_TAG_inheritance)
        return false;
    struct type base = type_of(m, &child);
    const char *name = base.is_void ? NULL : entry_string(&base.entry, FIELD_NAME);
    return name && g_strcmp0(strchr(name, '<'), arguments) == 0 &&
           put_template_arguments(m, &base.entry);
}

enum scope_form {
    SCOPE_STD,    // "St".
    SCOPE_SIMPLE, // As a type, it needs no N...E around it.
    SCOPE_NESTED,
};

// Writes a namespace, a class or an enumeration, with the scopes around it.
static enum scope_form put_scope(mangler *m, const struct entry *entry) {
    struct entry declaration = declaration_of(m, entry);
    const char *name = entry_string(&declaration, FIELD_NAME);
    bool is_namespace = entry->tag == DW_TAG_namespace;
    m->failed |= m->depth >= MAX_DEPTH || (!name && !is_namespace) ||
                 entry->tag == DW_TAG_subprogram || entry->tag == DW_TAG_lexical_block;
    if (m->failed)
        return SCOPE_SIMPLE;
    struct entry parent;
    bool has_parent = find_parent(m, &declaration, &parent);
    if (is_namespace && !has_parent && g_strcmp0(name, "std") == 0) {
        put(m, "St");
        return SCOPE_STD;
    }
    m->depth++;
    struct mark start = mark_here(m);
    bool is_nested = has_parent && put_scope(m, &parent) != SCOPE_STD;
    if (name)
        put_identifier(m, name);
    else
        put(m, UNNAMED_NAMESPACE);
    bool is_substituted = end_part(m, start);
    const char *arguments = name ? strchr(name, '<') : NULL;
    if (arguments) {
        put(m, "I");
        if (!put_template_arguments(m, entry) && !put_arguments_of_base(m, entry, arguments))
            m->failed = true;
        put(m, "E");
        is_substituted = end_part(m, start);
    }
    m->depth--;
    return is_nested && !is_substituted ? SCOPE_NESTED : SCOPE_SIMPLE;
}

// Leaves out `this`, and the qualifiers of the parameters themselves.
static void put_parameters(mangler *m, const struct entry *function) {
    size_t start = m->plain->len;
    g_autoptr(offset_array) children = children_of(function);
    struct entry child;
    for (size_t i = 0;
         i < children->count && entry_read(function->unit, children->items[i], &child); i++) {
        if (child.tag == DW_TAG_unspecified_parameters)
            put(m, "z");
        if (child.tag != DW_TAG_formal_parameter || entry_has(&child, FIELD_ARTIFICIAL))
            continue;
        struct type type = type_of(m, &child);
        type.is_const = false;
        type.is_volatile = false;
        put_type(m, &type);
    }
    if (m->plain->len == start)
        put(m, "v");
}

static void put_unqualified_type(mangler *m, const struct entry *entry) {
    struct mark start = mark_here(m);
    switch (entry->tag) {
    case DW_TAG_base_type:
    case DW_TAG_unspecified_type:
        put(m, spelling_of(builtin_types, entry_string(entry, FIELD_NAME) ?: ""));
        return;
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
        if (put_scope(m, entry) == SCOPE_NESTED) {
            g_string_insert_c(m->text, (gssize)start.text, 'N');
            g_string_append_c(m->text, 'E');
        }
        return;
    case DW_TAG_pointer_type:
        put(m, "P");
        put_type_of(m, entry);
        break;
    case DW_TAG_reference_type:
        put(m, "R");
        put_type_of(m, entry);
        break;
    case DW_TAG_rvalue_reference_type:
        put(m, "O");
        put_type_of(m, entry);
        break;
    case DW_TAG_subroutine_type:
        put(m, "F");
        put_type_of(m, entry);
        put_parameters(m, entry);
        put(m, "E");
        break;
    default:
        m->failed = true;
    }
    end_part(m, start);
}

static void put_qualifiers(mangler *m, const struct type *type) {
    put(m, type->is_volatile ? "V" : "");
    put(m, type->is_const ? "K" : "");
}

static void put_type(mangler *m, const struct type *type) {
    m->failed |= m->depth >= MAX_DEPTH;
    if (m->failed)
        return;
    m->depth++;
    struct mark start = mark_here(m);
    put_qualifiers(m, type);
    if (type->is_void)
        put(m, "v");
    else
        put_unqualified_type(m, &type->entry);
    if (type->is_const || type->is_volatile)
        end_part(m, start);
    m->depth--;
}

// A method has the qualifiers of what `this` points to.
static void put_method_qualifiers(mangler *m, const struct entry *function) {
    struct entry first;
    if (!function->has_children || !entry_read(function->unit, function->end, &first) ||
        first.tag != DW_TAG_formal_parameter || !entry_has(&first, FIELD_ARTIFICIAL))
        return;
    struct type pointer = type_of(m, &first);
    struct type object = type_of(m, &pointer.entry);
    put_qualifiers(m, &object);
}

// Clang puts the code of constructors and destructors in their base object variants.
static void put_member_name(mangler *m, const char *name, const char *class_name) {
    size_t length = strcspn(class_name, "<");
    if (*name == '~')
        put(m, "D2");
    else if (strlen(name) == length && strncmp(name, class_name, length) == 0)
        put(m, "C2");
    else if (spelling_of(operators, name))
        put(m, spelling_of(operators, name));
    else if (strpbrk(name, "< "))
        m->failed = true;
    else
        put_identifier(m, name);
}

static void start_name(mangler *m) {
    g_string_truncate(m->text, 0);
    g_string_truncate(m->plain, 0);
    g_ptr_array_set_size(m->parts, 0);
    m->steps = 0;
    m->failed = false;
}

static bool returns_tagged_type(mangler *m, const struct entry *function) {
    start_name(m);
    put_type_of(m, function);
    return strstr(m->plain->str, STRING_ABI);
}

// Returns the length of the text at which an ABI tag belongs.
static size_t put_function_name(mangler *m, const struct entry *function, const char *name) {
    struct entry parent;
    bool has_parent = find_parent(m, function, &parent);
    bool is_member = has_parent && parent.tag != DW_TAG_namespace;
    if (has_parent) {
        put(m, "N");
        put_method_qualifiers(m, function);
        put_scope(m, &parent);
    }
    if (!is_member && !strstr(m->plain->str, UNNAMED_NAMESPACE))
        put(m, "L"); // It is static.
    put_member_name(m, name, is_member ? entry_string(&parent, FIELD_NAME) ?: "" : "");
    size_t end = m->text->len;
    put(m, has_parent ? "E" : "");
    return end;
}

// After LTO, the unit that has the code may be of another language than the declaration's.
static bool is_in_cxx(const struct entry *entry) {
    struct entry head;
    if (!entry_read(entry->unit, entry->unit->first_entry, &head))
        return false;
    uint64_t language = entry_number(&head, FIELD_LANGUAGE);
    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_11 ||
           language == DW_LANG_C_plus_plus_14;
}

char *mangle_function(mangler *m, const struct entry *function) {
    start_name(m);
    struct entry declaration = declaration_of(m, function);
    const char *name = entry_string(&declaration, FIELD_NAME);
    if (m->failed || !name || entry_has(&declaration, FIELD_EXTERNAL) || !is_in_cxx(&declaration))
        return NULL;
    bool is_result_tagged = returns_tagged_type(m, &declaration);
    start_name(m);
    put(m, "_Z");
    size_t tag_place = put_function_name(m, &declaration, name);
    put_parameters(m, &declaration);
    if (is_result_tagged && !strstr(m->plain->str, STRING_ABI))
        g_string_insert(m->text, (gssize)tag_place, "B5cxx11");
    return m->failed ? NULL : g_strdup(m->text->str);
}
