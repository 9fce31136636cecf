# Redis with Sentinel: one port that always leads to the master, for clients that know nothing of
# Sentinel.
#
#   evenkeel run -c conf/sentinel.yaml
#   redis-cli -p 6379 set greeting hello
#
# A node gets clients only while most of the sentinels name it, so an old master that comes back
# gets none. Write your own values over the variables, or set them in the environment.
# docs/recipes.md walks through a failover.

listeners:
  redis:                            # TCP has no idle timeout unless you set one, so subscribers stay
    bind: "${LISTEN:-127.0.0.1:6379}"
    pool: master

pools:
  master:                           # replicas show as down; with no master, clients are refused
    backends:                       # each at the address by which the sentinels know it
      - {name: redis1, address: "${REDIS1:-127.0.0.1:6380}"}
      - {name: redis2, address: "${REDIS2:-127.0.0.1:6381}"}
    health:
      type: sentinel
      master_name: "${MASTER_NAME:-mymaster}"
      sentinels:
        - "${SENTINEL1:-127.0.0.1:26379}"
        - "${SENTINEL2:-127.0.0.1:26380}"
        - "${SENTINEL3:-127.0.0.1:26381}"
      sentinel_password: "${SENTINEL_PASSWORD:-}"
      password: "${REDIS_PASSWORD:-}"
      interval: "${CHECK_INTERVAL:-1s}"
      timeout: 2s                   # must exceed your slowest command, which delays the check
      fall: 2                       # a single failed check closes no connection
      rise: 3                       # above fall, so the old master is down before the new one is up
      close_sessions: true          # otherwise clients would go on writing to the old master
