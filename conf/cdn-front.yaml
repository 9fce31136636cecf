# The front of a CDN: it sends each client to its nearest edge, or to the next nearest while that
# one is down. One listener proxies and the other redirects; keep the one that you want.
#
#   evenkeel run -c conf/cdn-front.yaml
#   curl -i --interface 127.0.2.1 http://127.0.0.1:8080/     # proxied to the western edge
#   curl -i --interface 127.0.2.1 http://127.0.0.1:8079/     # redirected to it
#
# Behind it are cdn-edge.yaml and cdn-regional.yaml; scripts/cdn starts them all. Write your own
# values over the variables, or set them in the environment.

x-edges:                            # a redirect uses the name, so clients must be able to reach it
  - &east {name: "${EAST_HOST:-127.0.0.1:8081}", address: "${EAST:-127.0.0.1:8081}"}
  - &west {name: "${WEST_HOST:-127.0.0.1:8082}", address: "${WEST:-127.0.0.1:8082}"}

x-western: &western
  client: ["${WESTERN_CLIENTS:-127.0.2.0/24}"]

x-nearest: &nearest
  balance: first
  health: {type: http, path: /edge-health, interval: "${CHECK_INTERVAL:-1s}", fall: 2}
  passive_health: {fall: off}       # a 502 that an edge passes on is not the edge's fault

listeners:
  proxy:
    bind: "${PROXY:-127.0.0.1:8080}"
    mode: http
    routes:
      - match: {method: PURGE}      # a purge through the front would reach only one edge
        respond: {status: 403, body: "Send a PURGE to each edge.\n"}
      - {match: *western, pool: from_west}
      - {pool: from_east}           # everyone else

  redirect:                         # costs a round trip, but no body passes through the front
    bind: "${REDIRECT:-127.0.0.1:8079}"
    mode: http
    routes:
      - {match: *western, redirect: {pool: from_west, status: 307}}
      - {redirect: {pool: from_east, status: 307}}

pools:                              # one pool for each region, with the nearest edge first
  from_east: {<<: *nearest, backends: [*east, *west]}
  from_west: {<<: *nearest, backends: [*west, *east]}
