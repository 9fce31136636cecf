# A gRPC service: TLS from clients, and each call balanced on its own over three servers.
#
#   evenkeel run -c conf/grpc.yaml
#
# It needs a certificate; docs/recipes.md makes one to try it with. Write your own values over the
# variables, or set them in the environment.

listeners:
  grpc:
    bind: "${GRPC:-127.0.0.1:50051}"
    mode: http                      # in TCP mode, all of a channel's calls would go to one server
    pool: service
    tls:                            # remove tls for clients with insecure channels
      certificates:
        - {cert: "${CERT:-site.pem}", key: "${KEY:-site.key}"}

pools:
  service:
    protocol: http2                 # unencrypted; for TLS, add tls: {ca: ca.pem}
    backends:
      - {name: one, address: "${SERVER1:-127.0.0.1:50061}"}
      - {name: two, address: "${SERVER2:-127.0.0.1:50062}"}
      - {name: three, address: "${SERVER3:-127.0.0.1:50063}"}
    timeouts:
      response: 1h                  # a server may send no headers until its first message
    health:
      type: grpc                    # grpc.health.v1.Health/Check; add `service` to check one service
      interval: "${CHECK_INTERVAL:-1s}"
