/* What is spoken to the backends of an HTTP listener. */
#pragma once

enum backend_protocol {
    PROTOCOL_HTTP1,
    PROTOCOL_HTTP2,
    PROTOCOL_FASTCGI
};
