// Call-chain clustering (Ottoni and Maher's C3). From the densest function down, each joins the
// cluster of its main caller, behind it, and clusters are then laid out from dense to sparse.
// Density is samples per byte, so the pages at the front do the most work.
#pragma once

#include "writer/order/call_graph.h"

// The sampled nodes of a call graph, borrowed, in their new order.
GPtrArray *cluster_functions(const GArray *nodes);
