# An HTTPS site, over HTTP/2 and HTTP/1.1, with WebSockets and a redirect from plain HTTP.
#
#   evenkeel run -c conf/https.yaml
#   curl -L --cacert "$CERT" http://localhost:8080/
#
# It needs a certificate; docs/recipes.md makes one to try it with, and sets up renewals. Write your
# own values over the variables, or set them in the environment.

listeners:
  plain:
    bind: "${HTTP:-127.0.0.1:8080}"
    mode: http
    routes:
      - redirect:                   # keeps the path and the query
          scheme: https
          host: "${SITE:-localhost:8443}"   # on port 443, omit host to keep the request's host
          status: 308               # unlike 301, a POST stays a POST

  site:
    bind: "${HTTPS:-127.0.0.1:8443}"
    mode: http
    pool: app
    tls:
      certificates:                 # with several, the client's server name (SNI) selects one
        - cert: "${CERT:-site.pem}" # certbot's fullchain.pem; read again when it changes
          key: "${KEY:-site.key}"   # certbot's privkey.pem

pools:
  app:                              # plain HTTP/1.1, with X-Forwarded-Proto: https
    backends:                       # WebSockets and event streams need no setting
      - {name: one, address: "${APP1:-127.0.0.1:9001}"}
      - {name: two, address: "${APP2:-127.0.0.1:9002}"}
    health:
      type: http
      path: /healthz
      interval: "${CHECK_INTERVAL:-1s}"
