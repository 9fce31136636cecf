/* Owns an HTTP/2 client connection from its preface until it closes, and runs an exchange on each
 * stream. Only the connection's worker thread may call it. */
#pragma once

#include "proxy/session.h"

#define HTTP2_PREFACE_START "PRI * HTTP/2"

/* `early` holds any bytes that have already been read from the connection. */
void h2_session_start(struct worker_context *worker, const struct accepted_conn *accepted,
                      struct slice early);
