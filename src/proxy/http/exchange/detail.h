/* For `explain`, which reports a request that has ended without writing a log. */
#pragma once

#include "base/slice.h"

struct exchange;

/* The rule that the request broke, as in the log's `detail`. Empty if there is none. */
struct slice exchange_detail(const struct exchange *exchange);
