/* Bounds the HTTP/2 frames that carry no message, which cost us work and the peer none. A peer may
 * send a burst of them, and earns more with time and with real work. The meter sees only bytes, and
 * sees them first, since nghttp2 says nothing of the frames that it ignores. */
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

/* False once the peer has gone too far. */
bool frame_meter_check(struct frame_meter *meter, struct slice bytes, nanos now);

void frame_meter_credit(struct frame_meter *meter, int64_t frames);
