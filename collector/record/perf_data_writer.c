#include "collector/record/perf_data_writer.h"

#include "collector/import/perf_data/format.h"
#include "collector/system/open_mapping.h"
#include "core/bytes.h"
#include "core/log.h"
#include "core/output.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/mman.h>

// perf 6.1 refuses the larger attr of later kernels.
enum { ATTR_SIZE = 128, ATTR_ENTRY_SIZE = ATTR_SIZE + sizeof(struct file_section) };

// A record's size has 16 bits, so a deeper stack is written as several samples.
enum { MAX_BRANCHES = 2728 };

enum { ROUND_SIZE = 1 << 20 }; // perf holds two rounds in memory.

// An event's id is its number here, plus one.
enum { MAIN_EVENT, LOAD_EVENT, EVENTS };

// The header's room is reserved at the start, and filled in at the end.
enum {
    IDS_OFFSET = sizeof(struct file_header),
    ATTRS_OFFSET = IDS_OFFSET + EVENTS * 8,
    DATA_OFFSET = ATTRS_OFFSET + EVENTS * ATTR_ENTRY_SIZE,
};

struct perf_data_writer {
    struct event_sink sink, *next;
    char *path;
    output *out;           // NULL once it is given up.
    fdotap_error *failure; // Why it was.
    GString *record;
    GTree *build_ids; // Path to struct binary_id.
    // For each process that a snapshot described, the set of its threads that the file has named.
    GHashTable *named_threads;
    const char *names[EVENTS];
    bool has_branches, is_clock;
    uint64_t data_size, round_size;
};

static void begin_record(GString *out, uint32_t type, uint16_t misc) {
    g_string_truncate(out, 0);
    put_le32(out, type);
    put_le(out, misc, 2);
    put_le(out, 0, 2);
}

static void end_record(perf_data_writer *writer) {
    GString *out = writer->record;
    patch_le(out, 6, out->len, 2);
    fwrite(out->str, 1, out->len, output_stream(writer->out));
    writer->data_size += out->len;
    writer->round_size += out->len;
}

static void put_task(GString *out, const struct event *event) {
    put_le32(out, event->pid);
    put_le32(out, event->tid);
}

static void put_name(GString *out, const char *name) {
    put_string(out, name);
    put_padding(out, 8);
}

static void end_with_trailer(perf_data_writer *writer, const struct event *event) {
    put_task(writer->record, event);
    put_le64(writer->record, event->time);
    put_le64(writer->record, MAIN_EVENT + 1);
    end_record(writer);
}

static void begin_sample(GString *out, const struct event *event, int kind, uint64_t ip) {
    begin_record(out, PERF_RECORD_SAMPLE,
                 event->sample.in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
    put_le64(out, kind + 1);
    put_le64(out, ip);
    put_task(out, event);
    put_le64(out, event->time);
}

static void write_load_sample(perf_data_writer *writer, const struct event *event) {
    GString *out = writer->record;
    struct data_access access =
        event->sample.access_count ? *event->sample.accesses : (struct data_access){0};
    writer->names[LOAD_EVENT] = "mem-loads";
    begin_sample(out, event, LOAD_EVENT, event->sample.ip);
    put_le64(out, access.address);
    put_le64(out, event->sample.period);
    put_le64(out, 0); // Tools that ask for branch stacks want one in every event.
    put_le64(out, access.latency);
    put_le64(out, access.is_store ? PERF_MEM_OP_STORE : PERF_MEM_OP_LOAD);
    end_record(writer);
}

static void write_sample(perf_data_writer *writer, const struct event *event) {
    const struct sample_event *sample = &event->sample;
    if (!writer->names[MAIN_EVENT]) {
        writer->names[MAIN_EVENT] = sample->event_name;
        writer->has_branches = sample->mode != RECORDED_TIMER;
        writer->is_clock =
            sample->mode == RECORDED_LOOKAHEAD || strstr(sample->event_name, "-clock");
    }
    size_t done = 0, total = writer->has_branches ? sample->branch_count : 0;
    size_t parts = MAX((total + MAX_BRANCHES - 1) / MAX_BRANCHES, 1);
    do {
        size_t count = MIN(total - done, MAX_BRANCHES);
        begin_sample(writer->record, event, MAIN_EVENT,
                     done ? sample->branches[done].to : sample->ip);
        put_le64(writer->record, sample->period / parts + (done ? 0 : sample->period % parts));
        if (writer->has_branches)
            put_le64(writer->record, count);
        if (count)
            put_bytes(writer->record, sample->branches + done, count * sizeof *sample->branches);
        end_record(writer);
        done += count;
    } while (done < total);
}

static void put_build_id(GString *out, const struct binary_id *id) {
    put_bytes(out, id->bytes, BUILD_ID_FIELD_SIZE);
}

// Excluded code still has to replace whatever was mapped there before.
static struct mapping_event without_file(const struct mapping_event *mapping) {
    return (struct mapping_event){
        .start = mapping->start, .size = mapping->size, .path = "[excluded]", .is_code = true};
}

static void write_mapping(perf_data_writer *writer, const struct event *event) {
    struct mapping_event shown = event->mapping;
    if (shown.is_excluded && mapping_has_file(&shown))
        shown = without_file(&shown);
    if (shown.is_code && mapping_has_file(&shown) && !shown.build_id.size)
        shown.build_id = mapping_build_id(event->pid, &shown);
    const struct mapping_event *mapping = &shown;
    GString *out = writer->record;
    bool has_id = mapping->build_id.size && mapping->build_id.size <= BUILD_ID_FIELD_SIZE;
    // perf2bolt and llvm-profgen look for the file's own name.
    g_autofree char *path = g_strndup(mapping->path, PATH_MAX);
    strip_deleted_suffix(path);
    begin_record(out, PERF_RECORD_MMAP2,
                 (event->pid == KERNEL_PID ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER) |
                     (has_id ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0) |
                     (mapping->is_code ? 0 : PERF_RECORD_MISC_MMAP_DATA));
    put_task(out, event);
    put_le64(out, mapping->start);
    put_le64(out, mapping->size);
    put_le64(out, mapping->offset);
    if (has_id) {
        put_le32(out, mapping->build_id.size);
        put_build_id(out, &mapping->build_id);
        g_tree_insert(writer->build_ids, g_strdup(path),
                      g_memdup2(&mapping->build_id, sizeof mapping->build_id));
    } else {
        put_le32(out, mapping->device_major);
        put_le32(out, mapping->device_minor);
        put_le64(out, mapping->inode);
        put_le64(out, 0);
    }
    put_le32(out, PROT_READ | (mapping->is_code ? PROT_EXEC : PROT_WRITE));
    put_le32(out, MAP_PRIVATE);
    put_name(out, path);
    end_with_trailer(writer, event);
}

static void write_task(perf_data_writer *writer, const struct event *event) {
    GString *out = writer->record;
    bool is_fork = event->kind == EVENT_FORK;
    begin_record(out, is_fork ? PERF_RECORD_FORK : PERF_RECORD_EXIT,
                 is_fork && event->fork.is_existing ? PERF_RECORD_MISC_FORK_EXEC : 0);
    put_le32(out, event->pid);
    put_le32(out, is_fork ? event->fork.parent_pid : event->pid);
    put_le32(out, event->tid ?: event->pid);
    put_le32(out, is_fork ? event->fork.parent_tid : event->pid);
    put_le64(out, event->time);
    end_with_trailer(writer, event);
}

static void write_name(perf_data_writer *writer, const struct event *event) {
    begin_record(writer->record, PERF_RECORD_COMM,
                 event->name.is_exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
    put_task(writer->record, event);
    put_name(writer->record, event->name.text);
    end_with_trailer(writer, event);
}

// perf describes a running process as a fork that copies no mappings.
static void write_existing(perf_data_writer *writer, const struct event *event, uint32_t parent) {
    write_task(writer,
               &(struct event){
                   .kind = EVENT_FORK,
                   .pid = event->pid,
                   .tid = event->tid,
                   .time = event->time,
                   .fork = {.parent_pid = parent, .parent_tid = parent, .is_existing = true},
               });
}

// A snapshot lists no threads, so each is named just before its first sample.
static void follow_threads(perf_data_writer *writer, const struct event *event) {
    void *pid = GUINT_TO_POINTER(event->pid), *tid = GUINT_TO_POINTER(event->tid);
    if (event->kind == EVENT_SNAPSHOT)
        g_hash_table_insert(writer->named_threads, pid, g_hash_table_new(NULL, NULL));
    GHashTable *named = g_hash_table_lookup(writer->named_threads, pid);
    if (!named)
        return;
    bool is_main = event->tid == event->pid || !event->tid;
    if (is_main && (event->kind == EVENT_FORK || event->kind == EVENT_EXIT))
        g_hash_table_remove(writer->named_threads, pid);
    else if (event->kind == EVENT_FORK)
        g_hash_table_add(named, tid);
    else if (event->kind == EVENT_EXIT)
        g_hash_table_remove(named, tid);
    else if (event->kind == EVENT_SAMPLE && !is_main && g_hash_table_add(named, tid))
        write_existing(writer, event, event->pid);
}

static void write_lost(perf_data_writer *writer, const struct event *event) {
    begin_record(writer->record, PERF_RECORD_LOST, 0);
    put_le64(writer->record, MAIN_EVENT + 1);
    put_le64(writer->record, event->counter.value);
    end_with_trailer(writer, event);
}

static void write_event(perf_data_writer *writer, const struct event *event) {
    follow_threads(writer, event);
    if (event->kind == EVENT_SAMPLE)
        (event->sample.mode ? write_sample : write_load_sample)(writer, event);
    else if (event->kind == EVENT_MAPPING)
        write_mapping(writer, event);
    else if (event->kind == EVENT_FORK || event->kind == EVENT_EXIT)
        write_task(writer, event);
    else if (event->kind == EVENT_SNAPSHOT)
        write_existing(writer, event, event->snapshot.parent_pid);
    else if (event->kind == EVENT_NAME)
        write_name(writer, event);
    else if (event->kind == EVENT_COUNTER && event->counter.value &&
             g_str_equal(event->counter.name, COUNTER_LOST))
        write_lost(writer, event);
    if (writer->round_size >= ROUND_SIZE) {
        begin_record(writer->record, RECORD_FINISHED_ROUND, 0);
        end_record(writer);
        writer->round_size = 0;
    }
}

void perf_data_writer_give_up(perf_data_writer *writer) {
    g_clear_pointer(&writer->out, output_free);
    if (!writer->failure)
        writer->failure = error_new(
            FDOTAP_ERR_SYSTEM, "%s was given up, to make room for the recording", writer->path);
}

static void take(struct event_sink *sink, const struct event *event) {
    perf_data_writer *writer = (perf_data_writer *)sink;
    if (writer->out)
        write_event(writer, event);
    if (writer->out && ferror(output_stream(writer->out))) {
        writer->failure = output_flush(writer->out);
        log_warning("%s; that file is given up, and recording goes on", writer->failure->message);
        perf_data_writer_give_up(writer);
    }
    emit(writer->next, event);
}

static int compare_paths(const void *a, const void *b, void *unused) {
    return strcmp(a, b);
}

fdotap_error *perf_data_writer_open(const char *path, struct event_sink *next,
                                    perf_data_writer **ret) {
    g_autoptr(perf_data_writer) writer = g_new(perf_data_writer, 1);
    *writer = (perf_data_writer){
        .sink = {take},
        .next = next,
        .path = g_strdup(path),
        .record = g_string_new(NULL),
        .build_ids = g_tree_new_full(compare_paths, NULL, g_free, g_free),
        .named_threads =
            g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref),
    };
    TRY(output_open(path, OUTPUT_PRIVATE, &writer->out));
    if (fseek(output_stream(writer->out), DATA_OFFSET, SEEK_SET) != 0)
        return error_with_hint(error_from_errno(errno, "cannot write perf.data to %s", path),
                               "name a file, not a pipe or a terminal");
    *ret = g_steal_pointer(&writer);
    return NULL;
}

void perf_data_writer_free(perf_data_writer *writer) {
    if (!writer)
        return;
    output_free(writer->out);
    fdotap_error_free(writer->failure);
    g_free(writer->path);
    g_string_free(writer->record, true);
    g_tree_unref(writer->build_ids);
    g_hash_table_unref(writer->named_threads);
    g_free(writer);
}

struct event_sink *perf_data_writer_sink(perf_data_writer *writer) {
    return &writer->sink;
}

static const char *event_name(const perf_data_writer *writer, int kind) {
    return writer->names[kind] ?: "cpu-clock";
}

// Readers go by the layout and the name. Events do not tell us the code that the kernel was given.
static void put_attr(GString *out, const perf_data_writer *writer, int kind) {
    bool is_clock = kind == MAIN_EVENT && (writer->is_clock || !writer->names[kind]);
    struct perf_event_attr attr = {
        .type = is_clock ? PERF_TYPE_SOFTWARE : PERF_TYPE_HARDWARE,
        .size = ATTR_SIZE,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                       PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .sample_id_all = 1,
    };
    if (kind == LOAD_EVENT)
        attr.sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC;
    if (kind == LOAD_EVENT || writer->has_branches) {
        attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
        attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER;
    }
    put_bytes(out, &attr, ATTR_SIZE);
}

static gboolean put_build_id_entry(void *path, void *value, void *out) {
    const struct binary_id *id = value;
    g_autoptr(GString) entry = g_string_new(NULL);
    begin_record(entry, 0, PERF_RECORD_MISC_USER | MISC_BUILD_ID_SIZE);
    put_le32(entry, UINT32_MAX); // The host's, not a guest's.
    put_build_id(entry, id);
    put_le32(entry, id->size);
    put_name(entry, path);
    patch_le(entry, 6, entry->len, 2);
    put_bytes(out, entry->str, entry->len);
    return false;
}

static void put_event_names(GString *out, const perf_data_writer *writer, int count) {
    put_le32(out, count);
    put_le32(out, ATTR_SIZE);
    for (int kind = 0; kind < count; kind++) {
        put_attr(out, writer, kind);
        put_le32(out, 1);
        put_le32(out, strlen(event_name(writer, kind)) + 1);
        put_string(out, event_name(writer, kind));
        put_le64(out, kind + 1);
    }
}

// Returns the bits of the features written.
static uint64_t write_features(perf_data_writer *writer, int event_count) {
    g_autoptr(GString) table = g_string_new(NULL), bodies = g_string_new(NULL);
    uint64_t features = 1 << FEATURE_EVENT_DESC | writer->has_branches << FEATURE_BRANCH_STACK |
                        (g_tree_nnodes(writer->build_ids) > 0) << FEATURE_BUILD_ID;
    uint64_t base = DATA_OFFSET + writer->data_size +
                    __builtin_popcountll(features) * sizeof(struct file_section);
    for (uint64_t left = features; left; left &= left - 1) {
        size_t start = bodies->len;
        if (__builtin_ctzll(left) == FEATURE_BUILD_ID)
            g_tree_foreach(writer->build_ids, put_build_id_entry, bodies);
        else if (__builtin_ctzll(left) == FEATURE_EVENT_DESC)
            put_event_names(bodies, writer, event_count);
        put_le64(table, base + start);
        put_le64(table, bodies->len - start);
    }
    put_bytes(table, bodies->str, bodies->len);
    fwrite(table->str, 1, table->len, output_stream(writer->out));
    return features;
}

fdotap_error *perf_data_writer_commit(perf_data_writer *writer) {
    if (!writer->out)
        return g_steal_pointer(&writer->failure);
    int count = writer->names[LOAD_EVENT] ? EVENTS : 1;
    struct file_header header = {.size = sizeof header,
                                 .attr_size = ATTR_ENTRY_SIZE,
                                 .attrs = {ATTRS_OFFSET, count * ATTR_ENTRY_SIZE},
                                 .data = {DATA_OFFSET, writer->data_size},
                                 .features = {write_features(writer, count)}};
    memcpy(header.magic, PERF_DATA_MAGIC, sizeof header.magic);
    GString *out = g_string_truncate(writer->record, 0);
    put_bytes(out, &header, sizeof header);
    for (int kind = 0; kind < EVENTS; kind++)
        put_le64(out, kind + 1);
    for (int kind = 0; kind < count; kind++) {
        put_attr(out, writer, kind);
        put_le64(out, IDS_OFFSET + kind * 8);
        put_le64(out, 8);
    }
    // A seek fails only with the write before it, which the commit then reports.
    if (fseek(output_stream(writer->out), 0, SEEK_SET) == 0)
        fwrite(out->str, 1, out->len, output_stream(writer->out));
    return output_commit(writer->out);
}
