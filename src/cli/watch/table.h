/* The tables of `stats --watch`. Only the main thread calls these. */
#pragma once

#include "cli/watch/view.h"

/* Each table has the rows in trouble first. `subjects` is an object, by the rows' names. */
void table_of_listeners(const struct watch_view *view, json_t *subjects, struct text *out);
void table_of_backends(const struct watch_view *view, json_t *subjects, struct text *out);
void table_of_limits(const struct watch_view *view, json_t *subjects, struct text *out);

/* These two write nothing if there are no rows. */
void table_of_failures(const struct watch_view *view, struct text *out);
void table_of_routes(const struct watch_view *view, struct text *out);

/* How much trouble a listener, a route, a backend or a limit is in; 0 if none. */
int urgency_of(const json_t *subject);
