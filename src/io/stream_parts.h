/* What stream.c and stream_write.c need of each other. */
#pragma once

#include "io/stream.h"

void stream_note_error(struct stream *stream, int error);
void stream_note_read(struct stream *stream, bool has_more);

/* Sends what the socket will now take of the bytes that wait. There must be some. */
void stream_flush(struct stream *stream);
void stream_drop_unsent(struct stream *stream);
