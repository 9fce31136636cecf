/* Fuzzes the HTTP/2 frame meter. The first byte of the input says whether a preface comes, and how
 * much allowance is left. */
#include "http/h2/frame_meter.h"
#include "support/fuzz.h"

void fuzz(struct slice input, struct arena *arena)
{
    if (input.length == 0)
        return;
    unsigned char choice = input.data[0];
    struct frame_meter whole = frame_meter_start(choice & 1, 0);
    if (choice & 2)
        whole.credit = choice >> 2;
    struct frame_meter split = whole;
    input = slice_from(input, 1);

    bool passes = frame_meter_check(&whole, input, 0);
    bool split_passes = true;
    struct cutter cutter = cutter_of(input, arena);
    for (struct slice piece; split_passes && next_piece(&cutter, &piece);)
        split_passes = frame_meter_check(&split, piece, 0);
    HOLDS(passes == split_passes && whole.credit == split.credit);
    HOLDS(whole.to_skip == split.to_skip && whole.head_length == split.head_length);
    HOLDS(whole.credit <= MAX_FRAME_CREDIT && whole.free_pings == split.free_pings);
    if (passes)
        HOLDS(frame_meter_check(&whole, slice_of(""), 365 * DAY) &&
              whole.credit == MAX_FRAME_CREDIT);
}
