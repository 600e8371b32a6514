// A tail call leaves no frame, so a stack may show a call of one function and the code of another.
// The recorded calls and jumps tell what lay between, if only one way leads there.
#pragma once

#include "core/array.h"
#include "writer/sample/probes/probed_code.h"

DEFINE_ARRAY(index_list, uint32_t);

typedef struct tail_calls tail_calls;

tail_calls *tail_calls_new(const probed_code *probed);
void tail_calls_free(tail_calls *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(tail_calls, tail_calls_free)

// The jumps, outermost first, by which instruction `call` reached the function around instruction
// `inside`. There are none if it called that function itself. NULL if the way is unknown. The list
// lasts until the next search.
const index_list *tail_calls_between(tail_calls *graph, uint32_t call, uint32_t inside);
