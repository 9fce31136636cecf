#include "http/h2/frame_meter.h"

#include "base/macros.h"

#define PREFACE_SIZE 24
#define DATA_FRAME 0
#define PING_FRAME 6
#define CONTINUATION_FRAME 9

#define MAX_CONTINUATIONS 8
#define TIME_PER_FRAME (5 * MILLISECOND)

struct frame_meter frame_meter_start(bool has_preface, nanos now)
{
    return (struct frame_meter){
        .to_skip = has_preface ? PREFACE_SIZE : 0, .credit = MAX_FRAME_CREDIT, .credited_at = now};
}

void frame_meter_credit(struct frame_meter *meter, int64_t frames)
{
    meter->credit = (int)MIN(MAX_FRAME_CREDIT, meter->credit + frames);
}

/* A DATA frame earns one free PING, since gRPC follows a message with one. General credit would let
 * a single byte of data pay for a reset. */
static void charge(struct frame_meter *meter, uint8_t type, uint32_t length)
{
    if (type == DATA_FRAME && length > 0)
        meter->free_pings = MIN(MAX_FRAME_CREDIT, meter->free_pings + 1);
    else if (type == PING_FRAME && meter->free_pings > 0)
        meter->free_pings--;
    else if (type != CONTINUATION_FRAME)
        frame_meter_credit(meter, -1);
}

static bool count_frame(struct frame_meter *meter)
{
    const uint8_t *head = meter->head;
    meter->head_length = 0;
    meter->to_skip = head[0] << 16 | head[1] << 8 | head[2];
    meter->continuations = head[3] == CONTINUATION_FRAME ? meter->continuations + 1 : 0;
    charge(meter, head[3], meter->to_skip);
    return meter->credit >= 0 && meter->continuations <= MAX_CONTINUATIONS;
}

bool frame_meter_check(struct frame_meter *meter, struct slice bytes, nanos now)
{
    int64_t earned = (now - meter->credited_at) / TIME_PER_FRAME;
    meter->credited_at += earned * TIME_PER_FRAME;
    frame_meter_credit(meter, earned);
    while (bytes.length > meter->to_skip) {
        bytes = slice_from(bytes, meter->to_skip);
        meter->to_skip = 0;
        size_t taken = MIN(bytes.length, (size_t)FRAME_HEAD_SIZE - meter->head_length);
        memcpy(meter->head + meter->head_length, bytes.data, taken);
        meter->head_length += taken;
        bytes = slice_from(bytes, taken);
        if (meter->head_length == FRAME_HEAD_SIZE && !count_frame(meter))
            return false;
    }
    meter->to_skip -= bytes.length;
    return true;
}
