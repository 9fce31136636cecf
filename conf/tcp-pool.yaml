# A server pool with health checks, reported load, a spare and a limit for each client.

admin:
  http: 127.0.0.1:9901              # /metrics for Prometheus, /stats and /ready

listeners:
  app:
    bind: [127.0.0.1:8080, "[::1]:8080"]
    pool: app
    limits: per_client
    max_connections: 10000          # past this, new clients wait in the kernel's queue

pools:
  app:
    balance: p2c                    # the less loaded of two random backends
    backends:
      - 127.0.0.1:9001
      - {address: 127.0.0.1:9002, name: big, weight: 3}
      - {address: 127.0.0.1:9003, max_connections: 500}
      - {address: 127.0.0.1:9004, backup: true}   # serves only when the others are down
    health:
      type: http
      path: /healthz
      interval: 2s
      load: header:X-Load           # each backend reports its load; lower is less busy

limits:
  per_client:
    key: client_ip
    rate: 50/s                      # counts new connections
    burst: 200
