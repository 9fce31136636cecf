/* An HTTP/1 client's connection from accept to close: one exchange after another. */
#pragma once

#include "proxy/session.h"

void h1_session_start(struct worker_context *worker, const struct accepted_conn *accepted);
