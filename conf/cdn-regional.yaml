# A node of a CDN's regional tier: the cache between the edges and the origin.
#
#   evenkeel run -c conf/cdn-regional.yaml
# a second node
#
# docs/recipes.md describes the whole arrangement.

caches:
  regional:
    size: "${CACHE_SIZE:-1GiB}"     # add a dir to keep the objects over restarts and upgrades

listeners:
  web:
    bind: "${REGIONAL:-127.0.0.1:8091}"
    mode: http
    trusted_proxies: ["${EDGES:-127.0.0.1}"]      # so the origin learns who the client is
    routes:
      - match: {path: /regional-health}
        respond: {body: "ok\n"}
      - pool: origin
        cache:
          name: regional
          purge_from: ["${PURGERS:-127.0.0.1}"]   # the purge's original sender, not the edge

pools:
  origin:
    backends: ["${ORIGIN:-127.0.0.1:9001}"]
