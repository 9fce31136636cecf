#include "io/pump.h"

static size_t copy_once(struct pump *pump, struct conn *from, struct conn *to, bool is_last)
{
    char *buffer = from->context->scratch;
    ssize_t length = conn_read(from, buffer, CONN_SCRATCH_SIZE);
    struct slice bytes = {buffer, length > 0 ? length : 0};

    /* If the source is still readable after a short read, read again, so that its FIN can be sent
     * with the last bytes. */
    if (length > 0 && length < CONN_SPLICE_THRESHOLD && from->readable) {
        length = conn_read(from, buffer + bytes.length, CONN_SCRATCH_SIZE - bytes.length);
        bytes.length += length > 0 ? length : 0;
    }
    pump->source_ended = length == CONN_EOF;
    if (pump->source_ended && !is_last && !from->is_truncated)
        conn_write_last(to, bytes);
    else if (bytes.length > 0)
        conn_write(to, bytes);
    return bytes.length;
}

static bool can_move(const struct pump *pump, const struct conn *from, const struct conn *to)
{
    return from->readable && !pump->source_ended && !conn_is_congested(to) && !to->broken;
}

size_t pump_run(struct pump *pump, struct conn *from, struct conn *to, bool is_last)
{
    size_t moved = 0;
    while (can_move(pump, from, to)) {
        /* A broken connection never yields: it gets no further turn, and has only its buffered
         * bytes left. */
        if (moved >= CONN_BYTES_PER_TURN && !from->broken) {
            conn_yield(from);
            break;
        }
        size_t length = pump->is_bulk ? conn_splice(from, to, UINT64_MAX) : 0;
        if (length == 0)
            length = copy_once(pump, from, to, is_last);
        if (length == 0)
            break;
        moved += length;
        pump->is_bulk = moved >= CONN_SPLICE_THRESHOLD;
    }
    return moved;
}
