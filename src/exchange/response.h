/* What response.c does besides the steps of steps.h. */
#pragma once

#include "exchange/steps.h"

/* Reads the backend's load from the trailers of a gRPC call, and removes the report. */
void response_judge_trailers(struct exchange *exchange, struct http_head *trailers);
