/* Rate-limits the HTTP/2 frames that carry no message, which are cheap to send but costly to
 * handle. A peer may send a burst of them, and earns more credit with time and with real requests.
 * The meter parses the raw bytes before nghttp2 does, because nghttp2 does not report the frames
 * that it ignores. Only the connection's thread may call these. */
#pragma once

#include "base/clock.h"
#include "base/slice.h"

#define FRAME_HEAD_SIZE 9
#define MAX_FRAME_CREDIT 2000

struct frame_meter {
    uint32_t to_skip;
    uint8_t head[FRAME_HEAD_SIZE];
    uint8_t head_length;
    uint8_t continuations;
    int free_pings;
    int credit;
    nanos credited_at;
};

struct frame_meter frame_meter_start(bool has_preface, nanos now);

/* Returns false once the peer has run out of credit, or sent too many CONTINUATION frames. */
bool frame_meter_check(struct frame_meter *meter, struct slice bytes, nanos now);

void frame_meter_credit(struct frame_meter *meter, int64_t frames);
