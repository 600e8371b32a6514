// Writes events, which must come in order of time, as a perf.data file that perf script, perf2bolt
// and llvm-profgen read.
#pragma once

#include "collector/events.h"

typedef struct perf_data_writer perf_data_writer;

// Each event also goes on to `next`. The processes must be live, for their files' build ids.
fdotap_error *perf_data_writer_open(const char *path, struct event_sink *next,
                                    perf_data_writer **ret);
void perf_data_writer_free(perf_data_writer *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(perf_data_writer, perf_data_writer_free)

struct event_sink *perf_data_writer_sink(perf_data_writer *writer);

// Stops writing and frees the file's room on the disk, as a failed write does by itself.
void perf_data_writer_give_up(perf_data_writer *writer);

// Without this, no file appears. Fails if the file was given up.
fdotap_error *perf_data_writer_commit(perf_data_writer *writer);
