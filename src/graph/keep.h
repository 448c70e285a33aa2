/* Freeing a clone from the graph, and the file, that it borrows its constants from. */
#ifndef TZ_GRAPH_KEEP_H
#define TZ_GRAPH_KEEP_H

#include "base/table.h"
#include "graph/graph.h"

/* Makes the constants and defaults, of subgraphs too, last as long as the table's arena. The table
 * starts empty, and sees to it that what was shared stays so. */
void tz_keep_constants(tz_table *kept, tz_graph *graph);
/* Has that leave `data` where it is. */
void tz_note_kept(tz_table *kept, const tz_data *data);

#endif
