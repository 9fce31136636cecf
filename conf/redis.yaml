# Redis with replicas: one port that always leads to the master.
#
#   evenkeel run -c conf/redis.yaml
#   redis-cli -p 6379 set greeting hello
#
# An operator promotes a replica, and evenkeel follows whichever node says that it is a master. A
# crashed master says so too on restart, until it is made a replica; docs/recipes.md tells how to
# keep writes away from it. With Sentinel, use sentinel.yaml instead. Write your own values over the
# variables, or set them in the environment.

listeners:
  redis:                            # TCP has no idle timeout unless you set one, so subscribers stay
    bind: "${LISTEN:-127.0.0.1:6379}"
    pool: master

pools:
  master:                           # replicas show as down; with no master, clients are refused
    backends:
      - {name: redis1, address: "${REDIS1:-127.0.0.1:6380}"}
      - {name: redis2, address: "${REDIS2:-127.0.0.1:6381}"}
    balance: first                  # if two nodes ever pass, writes still go to only one
    health:
      type: redis
      role: primary
      user: "${REDIS_USER:-}"
      password: "${REDIS_PASSWORD:-}"
      interval: "${CHECK_INTERVAL:-1s}"
      timeout: 2s                   # must exceed your slowest command, which delays the check
      fall: 2                       # a single failed check closes no connection
      rise: 3                       # above fall, so the old master is down before the new one is up
      close_sessions: true          # otherwise clients would stay on the old master and get READONLY
