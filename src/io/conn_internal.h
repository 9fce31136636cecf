/* The functions that only conn.c and conn_write.c share. */
#pragma once

#include "io/conn.h"

void conn_set_error(struct conn *conn, int error);
void conn_after_read(struct conn *conn, bool has_more);

/* Sends as many buffered bytes as the socket will take. `unsent` must not be NULL. */
void conn_flush(struct conn *conn);
void conn_drop_unsent(struct conn *conn);
