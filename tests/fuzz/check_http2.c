/* Fuzzes the frames that answer a health check over HTTP/2, both as gRPC and as plain HTTP. */
#include "support/checks.h"

void fuzz(struct slice input, struct arena *arena)
{
    struct health_config health = take_http_health(&input);
    health.protocol = PROTOCOL_HTTP2;
    judge_response_however_split(&health, input, arena);
    health.type = HEALTH_GRPC;
    judge_response_however_split(&health, input, arena);
}
