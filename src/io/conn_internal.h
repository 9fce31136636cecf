/* What stream.c and stream_write.c need of each other. */
#pragma once

#include "io/conn.h"

void conn_set_error(struct conn *conn, int error);
void conn_after_read(struct conn *conn, bool has_more);

/* Sends what the socket will now take of the bytes that wait. There must be some. */
void conn_flush(struct conn *conn);
void conn_drop_unsent(struct conn *conn);
