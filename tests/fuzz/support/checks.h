/* Assertions that the fuzz targets for health checks share. */
#pragma once

#include "fuzz.h"
#include "upstream/health/check.h"

/* Judges the answer whole and again in pieces. Both ways must give the same verdict and load. */
struct check_outcome judge_however_split(const struct check_kind *kind,
                                         const struct health_config *health, struct slice answer,
                                         struct arena *arena);

/* Like judge_however_split, for an HTTP or gRPC check, which reads the answer from a socket. */
void judge_response_however_split(const struct health_config *health, struct slice answer,
                                  struct arena *arena);

/* Returns check settings with a passing status. The first byte of `input` chooses the source of the
 * load report. */
struct health_config take_http_health(struct slice *input);
