/* Finds a route whose own conditions no request can meet. One thread at a time may use a reader. */
#pragma once

#include "config/setting.h"

/* Warns of each such route of an HTTP listener. */
void warn_of_impossible_routes(struct reader *reader, const struct listener_config *listener);
