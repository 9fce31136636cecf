/* An HTTP/2 client's connection from its preface to its close: an exchange on each lane. */
#pragma once

#include "proxy/session.h"

#define HTTP2_PREFACE_START "PRI * HTTP/2"

/* `early` is what has already been read from the connection. */
void h2_session_start(struct worker_context *worker, const struct accepted_conn *accepted,
                      struct slice early);
