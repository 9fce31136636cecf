/* The properties of every kind of health check. */
#pragma once

#include "fuzz.h"
#include "upstream/health/check.h"

/* Judges the answer at once and as it trickles in. Both must reach one verdict and one load. */
struct check_outcome judge_however_split(const struct check_kind *kind,
                                         const struct health_config *health, struct slice answer,
                                         struct arena *arena);

/* The same for an HTTP or gRPC check, which reads the answer from a socket. */
void judge_response_however_split(const struct health_config *health, struct slice answer,
                                  struct arena *arena);

/* A passing status, and one of the sources of load, which the first byte of `input` chooses. */
struct health_config take_http_health(struct slice *input);
