# An API: keys for its callers, a quota for each, a queue for slow work and a closed admin area.
#
#   evenkeel run -c conf/api.yaml
#   curl -i -H 'X-API-Key: demo-shop' http://127.0.0.1:8080/v1/orders/7
#   evenkeel limit -c conf/api.yaml per_application top
#
# The two keys here are public. "evenkeel key NAME" generates a secret one.

listeners:
  api:
    bind: 127.0.0.1:8080
    mode: http
    pool: api
    auth: api_key                   # 401 without a known key
    limits: [per_application, per_client]
    routes:
      - match: {path: /ping}
        auth: none
        respond: {body: "pong\n"}

      - match: {path: /admin/**}
        allow: [127.0.0.1, 10.0.0.0/8]   # 403 from elsewhere, even with a key

      - match: {path: /v1/reports/**}
        limits: two_at_a_time

applications:                       # the backend gets the name in X-Evenkeel-Application
  shop:
    key_sha256: f74911f81e738c680e26d81dc10e786a13dd0058581aca1bdc031ea81a75b052   # demo-shop
    paths:                          # any other path gets 403
      - GET /v1/products/**
      - /v1/orders/*
  office:                           # has no paths, so it may call anything
    key_sha256: 8028cbe6a91449027934537fa34213af6b14a1f4d1b1d658b069a71fb070ef29   # demo-office
    limits: daily

limits:
  per_application:
    key: application
    rate: 100/s
    burst: 200
    headers: true                   # RateLimit headers on each response
  daily:
    key: application
    algorithm: fixed_window         # starts afresh at midnight UTC
    rate: 100000/1d
  two_at_a_time:
    key: application
    max_in_flight: 2
    on_excess: queue                # a third request waits, and gets 429 after 10s
    max_wait: 10s
  per_client:
    key: client_ip
    rate: 50/s
    exempt: 10.0.0.0/8
    dry_run: true                   # only counts and logs

pools:
  api:
    balance: p2c                    # steers round slow and failing backends
    backends: [127.0.0.1:9001, 127.0.0.1:9002, 127.0.0.1:9003]
    slow_start: 30s
    health: {type: http, path: /healthz, load: orca}
