# Redis with replicas: one port that always leads to the master, for clients that know nothing of
# Sentinel.
#
#   evenkeel run -c conf/redis.yaml
#   redis-cli -p 6379 set greeting hello
#
# Sentinel or an operator promotes a replica, and evenkeel follows whichever node says role:master.
# A crashed master also says role:master on restart, until it is made a replica; docs/recipes.md
# tells how to keep writes away from it. Write your own values over the variables, or set them in
# the environment.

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
      type: exchange
      steps:
        # From Redis 6 on, a user that has no password accepts any password.
        - send: "AUTH ${REDIS_USER:-default} ${REDIS_PASSWORD:-none}\r\n"
          expect: +OK
        # QUIT makes a replica hang up, so that its check fails at once and not at the timeout.
        - send: "INFO replication\r\nQUIT\r\n"
          expect: role:master
      interval: "${CHECK_INTERVAL:-1s}"
      timeout: 2s                   # must exceed your slowest command, which delays the check
      fall: 2                       # a single failed check closes no connection
      rise: 3                       # above fall, so the old master is down before the new one is up
      close_sessions: true          # otherwise clients would stay on the old master and get READONLY
