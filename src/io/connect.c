#include "io/connect.h"

#include <errno.h>

#include "io/socket.h"
#include "io/tls/tls.h"

static int finish_connecting(struct conn *conn, enum proxy_version version,
                             const struct peers *peers)
{
    if (!conn->writable)
        return EINPROGRESS;
    /* A failed connect always makes the socket readable, so SO_ERROR is only read in that case. */
    int error = conn->readable ? socket_error(conn->fd) : 0;
    if (error == 0 && version != PROXY_OFF) {
        struct proxy_header header = proxy_header_format(version, peers);
        conn_write_raw(conn, (struct slice){header.bytes, header.length});
    }
    return error;
}

int connect_advance(struct conn *conn, enum proxy_version version, const struct peers *peers)
{
    static const int errors[] = {
        [TLS_DONE] = 0, [TLS_PENDING] = EINPROGRESS, [TLS_FAILED] = EPROTO};
    bool is_connected = conn->tls && tls_has_begun(conn->tls);
    int error = is_connected ? 0 : finish_connecting(conn, version, peers);
    return error != 0 || !conn->tls ? error : errors[tls_handshake(conn)];
}
