// The vector, mask and x87 state as a whole: taken from ptrace or unknown, and saved and restored
// by the program, whose lazy symbol resolver does so on every first call.
//
// A CPU may skip saving a component that is in its initial state. These models never do, which
// the architecture allows too.
#include "collector/lookahead/interpreter/x86_64/models.h"

#include <cpuid.h>
#include <string.h>
#include <xmmintrin.h>

enum {
    X87,
    SSE,
    AVX,
    MASKS = 5,
    ZMM_UPPER_HALVES,
    ZMM_UPPER_BANK,
    PROTECTION_KEYS = 9,
    COMPONENTS = 32
};
enum { HEADER_OFFSET = 512, FIRST_EXTENDED_OFFSET = 576, LEGACY_COMPONENTS = 3 };
enum { X87_DEFAULT_CONTROL = 0x37f };
#define COMPACTED (UINT64_C(1) << 63)

// Which bytes of which vectors a component holds.
static const struct vector_part {
    uint8_t first, offset, size;
} vector_parts[COMPONENTS] = {[SSE] = {0, 0, 16},
                              [AVX] = {0, 16, 16},
                              [ZMM_UPPER_HALVES] = {0, 32, 32},
                              [ZMM_UPPER_BANK] = {16, 0, 64}};

// Asked once, because cpuid is slow in a virtual machine.
static struct {
    uint32_t enabled, aligned, mxcsr_mask;
    uint32_t offsets[COMPONENTS], sizes[COMPONENTS];
} layout;

void state_init(void) {
    struct legacy_state own = {0};
    __asm__("fxsave64 %0" : "+m"(own));
    layout.mxcsr_mask = own.mxcsr_mask;
    layout.enabled = LEGACY_COMPONENTS;
    layout.offsets[SSE] = offsetof(struct legacy_state, xmm);
    unsigned eax, ebx, ecx = 0, edx;
    __get_cpuid(1, &eax, &ebx, &ecx, &edx);
    if (ecx & bit_OSXSAVE)
        __asm__("xgetbv" : "=a"(layout.enabled), "=d"(edx) : "c"(0));
    for (unsigned i = AVX; i < COMPONENTS; i++) {
        if (layout.enabled >> i & 1) {
            __cpuid_count(0xd, i, layout.sizes[i], layout.offsets[i], ecx, edx);
            layout.aligned |= (ecx >> 1 & 1) << i;
        }
    }
}

// `format` is the second word of the header.
static size_t component_offset(unsigned component, uint64_t format) {
    if (component < AVX || !(format & COMPACTED))
        return layout.offsets[component];
    size_t offset = FIRST_EXTENDED_OFFSET;
    for (unsigned i = AVX; i <= component; i++) {
        if (format >> i & layout.aligned >> i & 1)
            offset = (offset + 63) & ~(size_t)63;
        if (i < component && format >> i & 1)
            offset += layout.sizes[i];
    }
    return offset;
}

// A saved state, in our memory or at an address of the link's.
struct image {
    const uint8_t *own;
    uint64_t address;
};

static uint64_t read_image(machine *m, struct image image, size_t offset, size_t size, void *ret) {
    if (!image.own)
        return load_bytes(m, known(image.address + offset), size, ret);
    memcpy(ret, image.own + offset, size);
    return 0;
}

static void restore_x87(machine *m, struct image image, bool is_saved) {
    x87_unload(m);
    memset(&m->x87, 0, sizeof m->x87);
    memcpy(m->x87.x87_head, &(uint16_t){X87_DEFAULT_CONTROL}, 2);
    m->x87_is_unknown = m->x87_control_is_unknown = false;
    if (!is_saved)
        return;
    uint64_t unknown = read_image(m, image, 0, 6, m->x87.x87_head);
    if ((m->x87_control_is_unknown = unknown & 3))
        memcpy(m->x87.x87_head, &(uint16_t){X87_DEFAULT_CONTROL}, 2);
    for (size_t i = 0; i < sizeof m->x87.x87_stack; i += 64)
        unknown |= read_image(m, image, offsetof(struct legacy_state, x87_stack) + i, 64,
                              m->x87.x87_stack + i);
    m->x87_is_unknown = unknown != 0;
}

static void restore_component(machine *m, struct image image, unsigned component, size_t offset,
                              bool is_saved) {
    struct vector_part part = vector_parts[component];
    for (size_t i = 0; part.size && i < 16; i++) {
        struct vector *vector = &m->vectors[part.first + i];
        uint8_t *bytes = vector->bytes + part.offset;
        vector->unknown &= ~(low_bits(part.size) << part.offset);
        if (is_saved)
            vector->unknown |= read_image(m, image, offset + i * part.size, part.size, bytes)
                               << part.offset;
        else
            memset(bytes, 0, part.size);
    }
    if (component == MASKS) {
        memset(m->masks, 0, sizeof m->masks);
        uint64_t unknown = is_saved ? read_image(m, image, offset, sizeof m->masks, m->masks) : 0;
        m->unknown_masks = 0;
        for (unsigned i = 0; i < 8; i++)
            m->unknown_masks |= (unknown >> 8 * i & 0xff ? 1 : 0) << i;
    }
    if (component == X87)
        restore_x87(m, image, is_saved);
}

void machine_set_extended_state(machine *m, const void *image, size_t size) {
    uint64_t saved = LEGACY_COMPONENTS;
    if (size > HEADER_OFFSET)
        memcpy(&saved, (const uint8_t *)image + HEADER_OFFSET, sizeof saved);
    for (unsigned i = X87; i <= ZMM_UPPER_BANK; i++)
        restore_component(m, (struct image){image}, i, layout.offsets[i],
                          saved >> i & 1 && layout.offsets[i] + layout.sizes[i] <= size);
    memcpy(&m->mxcsr, (const uint8_t *)image + offsetof(struct legacy_state, mxcsr), 4);
    m->mxcsr_status_is_unknown = m->modes_are_assumed = false;
}

void forget_extended_state(machine *m, uint32_t assumed_mxcsr) {
    for (size_t i = 0; i < G_N_ELEMENTS(m->vectors); i++)
        m->vectors[i] = (struct vector){.unknown = UINT64_MAX};
    m->unknown_masks = UINT8_MAX;
    restore_x87(m, (struct image){0}, false);
    m->x87_is_unknown = m->x87_control_is_unknown = true;
    m->mxcsr = assumed_mxcsr;
    m->mxcsr_status_is_unknown = m->modes_are_assumed = true;
}

// The host always masks exceptions. The program's own masks are in `mxcsr` alone.
static struct value get_mxcsr(const machine *m) {
    return (struct value){(m->mxcsr & ~MXCSR_STATUS) | (_mm_getcsr() & MXCSR_STATUS),
                          m->mxcsr_status_is_unknown};
}

static void set_mxcsr(machine *m, struct value value) {
    // The low byte also holds two settings, which no program changes while it is unknown.
    if (value.unknown & ~1 || (value.unknown && (value.bits ^ m->mxcsr) & 0xff & ~MXCSR_STATUS))
        machine_stop(m, STOP_UNSUPPORTED, "ldmxcsr");
    if (value.bits & ~layout.mxcsr_mask)
        machine_stop(m, STOP_FAULT, NULL);
    m->raised |= _mm_getcsr() & MXCSR_STATUS;
    m->mxcsr = value.bits;
    m->mxcsr_status_is_unknown = value.unknown;
    _mm_setcsr(m->mxcsr | MXCSR_MASKS);
}

void require_masked_exceptions(machine *m) {
    if (!exceptions_are_masked(m))
        machine_stop(m, STOP_UNSUPPORTED, "floating-point traps");
}

struct host_state floating_point_begin(machine *m) {
    struct host_state host = {_mm_getcsr()};
    __asm__ volatile("fnstcw %0" : "=m"(host.x87_control));
    _mm_setcsr(m->mxcsr | MXCSR_MASKS);
    return host;
}

void floating_point_end(machine *m, struct host_state host) {
    m->mxcsr = get_mxcsr(m).bits;
    m->raised |= m->mxcsr & MXCSR_STATUS;
    x87_unload(m);
    __asm__ volatile("fldcw %0" : : "m"(host.x87_control));
    _mm_setcsr(host.mxcsr);
}

void x87_load(machine *m) {
    if (m->x87_is_loaded)
        return;
    m->x87.mxcsr = _mm_getcsr();
    __asm__ volatile("fxrstor64 %0"
                     :
                     : "m"(m->x87)
                     : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                       "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
    m->x87_is_loaded = true;
}

void x87_unload(machine *m) {
    if (m->x87_is_loaded)
        __asm__ volatile("fxsave64 %0; fninit" : "+m"(m->x87));
    m->x87_is_loaded = false;
}

static void save_x87(machine *m, uint64_t address) {
    x87_unload(m);
    // After the status come the addresses of the last instruction and operand, which are ours.
    store_bytes(m, known(address), sizeof m->x87.x87_head, m->x87.x87_head,
                ~low_bits(m->x87_control_is_unknown ? 0
                          : m->x87_is_unknown       ? 2
                                                    : 6));
    for (size_t i = 0; i < sizeof m->x87.x87_stack; i += 64)
        store_bytes(m, known(address + offsetof(struct legacy_state, x87_stack) + i), 64,
                    m->x87.x87_stack + i, m->x87_is_unknown ? UINT64_MAX : 0);
}

static void save_component(machine *m, unsigned component, uint64_t address) {
    struct vector_part part = vector_parts[component];
    if (part.size) {
        for (size_t i = 0; i < 16; i++) {
            const struct vector *vector = &m->vectors[part.first + i];
            store_bytes(m, known(address + i * part.size), part.size, vector->bytes + part.offset,
                        vector->unknown >> part.offset);
        }
    } else if (component == MASKS) {
        for (size_t i = 0; i < 8; i++)
            store_value(m, known(address + 8 * i), 8,
                        derived(m->masks[i], m->unknown_masks >> i & 1));
    } else if (component == X87) {
        save_x87(m, address);
    } else {
        for (size_t i = 0; i < layout.sizes[component]; i += 8)
            store_value(m, known(address + i), 8, derived(0, true));
    }
}

enum { WITHOUT_HEADER, STANDARD_FORMAT, COMPACTED_FORMAT };

// Returns the address, and the components that the instruction asks for.
static uint64_t locate_image(machine *m, const struct instruction *in, uint32_t *ret_components) {
    bool has_header = in->model->variant != WITHOUT_HEADER;
    struct value address = operand_address(m, in);
    struct value asked = has_header ? read_register(m, RAX, 4) : known(LEGACY_COMPONENTS);
    if (address.unknown || asked.unknown)
        machine_stop(m, STOP_UNKNOWN_ADDRESS, m->suspect);
    if (address.bits % (has_header ? 64 : 16))
        machine_stop(m, STOP_FAULT, NULL);
    *ret_components = asked.bits & layout.enabled;
    if (*ret_components >> PROTECTION_KEYS & 1)
        stop_unsupported(m, in);
    return address.bits;
}

static bool covers_mxcsr(uint32_t components, uint64_t format) {
    return components & (format & COMPACTED ? 1 << SSE : 1 << SSE | 1 << AVX);
}

MODEL(save_state) {
    uint32_t components;
    uint64_t address = locate_image(m, in, &components);
    uint64_t format = in->model->variant == COMPACTED_FORMAT ? COMPACTED | components : 0;
    for (unsigned i = 0; i < COMPONENTS; i++)
        if (components >> i & 1)
            save_component(m, i, address + component_offset(i, format));
    if (covers_mxcsr(components, format)) {
        struct value mxcsr = get_mxcsr(m);
        mxcsr.bits |= (uint64_t)layout.mxcsr_mask << 32;
        store_value(m, known(address + offsetof(struct legacy_state, mxcsr)), 8, mxcsr);
    }
    struct value header = known(address + HEADER_OFFSET);
    if (format) {
        store_bytes(m, header, 16, (uint64_t[]){components, format}, 0);
    } else if (in->model->variant == STANDARD_FORMAT) {
        struct value saved = load_value(m, header, 8);
        saved.bits |= components;
        store_value(m, header, 8, saved);
    }
}

MODEL(restore_state) {
    uint32_t components;
    struct image image = {.address = locate_image(m, in, &components)};
    uint64_t header[2] = {LEGACY_COMPONENTS, 0};
    if (in->model->variant != WITHOUT_HEADER &&
        read_image(m, image, HEADER_OFFSET, sizeof header, header))
        stop_unsupported(m, in);
    uint64_t saved = header[0], format = header[1];
    if (saved & ~(uint64_t)layout.enabled)
        machine_stop(m, STOP_FAULT, NULL);
    for (unsigned i = 0; i < COMPONENTS; i++)
        if (components >> i & 1)
            restore_component(m, image, i, component_offset(i, format), saved >> i & 1);
    if (covers_mxcsr(components, format))
        set_mxcsr(
            m, format & COMPACTED && !(saved >> SSE & 1)
                   ? known(MXCSR_MASKS)
                   : load_value(m, known(image.address + offsetof(struct legacy_state, mxcsr)), 4));
}

MODEL(store_mxcsr) {
    m->raised |= MXCSR_INEXACT; // The program may go by the rounding mode that it reads.
    write_operand(m, in, 0, get_mxcsr(m));
}

MODEL(load_mxcsr) {
    set_mxcsr(m, read_operand(m, in, 0));
}

#define WITH_64(name, ...) ROW(name, __VA_ARGS__), ROW(name##64, __VA_ARGS__)

// clang-format off
const struct model state_models[] = {
    WITH_64(FXSAVE, save_state, WITHOUT_HEADER),
    WITH_64(XSAVE, save_state, STANDARD_FORMAT),
    WITH_64(XSAVEOPT, save_state, STANDARD_FORMAT),
    WITH_64(XSAVEC, save_state, COMPACTED_FORMAT),
    WITH_64(FXRSTOR, restore_state, WITHOUT_HEADER),
    WITH_64(XRSTOR, restore_state, STANDARD_FORMAT),
    WITH_VEX(STMXCSR, store_mxcsr),
    WITH_VEX(LDMXCSR, load_mxcsr),
    {0},
};
// clang-format on
