# An edge of a CDN: it answers from its cache, and asks the regional tier for the rest.
#
#   evenkeel run -c conf/cdn-edge.yaml
# a second edge
#   curl -i http://127.0.0.1:8081/                           # see Cache-Status
# purges the edge and the regional tier
#
# docs/recipes.md describes the whole arrangement.

caches:
  edge:
    size: "${CACHE_SIZE:-256MiB}"   # add a dir to keep the objects over restarts and upgrades

listeners:
  web:
    bind: "${EDGE:-127.0.0.1:8081}"
    mode: http
    trusted_proxies: ["${FRONTS:-127.0.0.1}"]
    compress: gzip
    request_headers:
      set:                          # every edge sends the same host to the regional tier
        Host: &site "${SITE:-www.example.com}"
        X-Forwarded-Host: *site     # otherwise a client's Host could alter a cached page
    routes:
      - match: {path: /edge-health} # answered locally: an edge is useful even with the origin down
        respond: {body: "ok\n"}
      - pool: regional
        cache:
          name: edge
          purge_from: ["${PURGERS:-127.0.0.1}"]
          pass_purges_on: true

pools:
  regional:
    backends:                       # the hash uses the names, so every edge must use the same ones
      - {name: one, address: "${REGIONAL1:-127.0.0.1:8091}"}
      - {name: two, address: "${REGIONAL2:-127.0.0.1:8092}"}
    balance: rendezvous
    hash_key: uri                   # each URL goes to one node, which alone asks the origin
    bounded_load: 1.5               # a node that is far busier than the others passes work on
    health: {type: http, path: /regional-health, interval: "${CHECK_INTERVAL:-1s}", fall: 2}
    passive_health: {fall: off}     # a 502 that a node passes on is not the node's fault
