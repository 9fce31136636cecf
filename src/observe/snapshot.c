#include "observe/snapshot.h"

const char *const backend_state_names[] = {
    [STATE_CHECKING] = "checking", [STATE_UP] = "up",
    [STATE_DOWN] = "down",         [STATE_DRAINING] = "draining",
    [STATE_DISABLED] = "disabled",
};

const unsigned route_families[] = {REJECTED_LIMIT,      COMPLETED_PROXIED, ABORTED_CLIENT_LEFT,
                                   LISTENER_UNANSWERED, CLOSED_FINISHED,   LISTENER_GRPC_OK};

void route_snapshot_set_counts(struct route_snapshot *route, const struct route_totals *totals,
                               struct arena *arena)
{
    memcpy(route->counts, totals->cells, sizeof route->counts);
    memcpy(route->latency.cells, &totals->cells[ROUTE_FIRST_BUCKET], sizeof route->latency.cells);
    memcpy(route->cache_results, &totals->cells[ROUTE_FIRST_CACHE_RESULT],
           sizeof route->cache_results);

    struct status_count seen[ROUTE_STATUS_COUNT];
    size_t count = 0;
    for (unsigned status = FIRST_STATUS; status <= OTHER_STATUS; status++) {
        uint64_t responses = totals->cells[route_status_counter(status)];
        if (responses == 0)
            continue;
        seen[count++] = (struct status_count){status, responses};
        route->counts[status_class_counter(LISTENER_1XX, status)] += responses;
    }
    if (count == 0 || !ARENA_ARRAY(arena, route->statuses, count))
        return;
    memcpy(route->statuses.items, seen, count * sizeof *seen);
    route->statuses.count = count;
}
