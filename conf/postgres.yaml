# PostgreSQL with streaming replicas: one port that always leads to the primary, and one for reads.
#
#   DB_PASSWORD=... evenkeel run -c conf/postgres.yaml
#   psql -h 127.0.0.1 -p 5000       # the primary
#   psql -h 127.0.0.1 -p 5001       # a replica
#
# evenkeel signs in to each node and asks for its role; it promotes nothing. Under Patroni, use
# patroni.yaml instead. Write your own values over the variables, or set them in the environment.
# docs/recipes.md walks through a failover.

x-nodes: &nodes                     # both pools list every node; the checks find each node's role
  - {name: pg1, address: "${PG1:-127.0.0.1:5432}"}
  - {name: pg2, address: "${PG2:-127.0.0.1:5433}"}

x-check: &check
  type: postgres
  user: "${DB_USER:-evenkeel}"      # needs no privilege but LOGIN
  password: "${DB_PASSWORD:-}"
  interval: "${CHECK_INTERVAL:-1s}"
  timeout: 2s
  fall: 2                           # a single failed check closes no connection
  rise: 3                           # above fall, so the old primary is down before the new one is up

listeners:                          # TCP has no idle timeout unless you set one, so sessions last
  writes:
    bind: "${WRITES:-127.0.0.1:5000}"
    pool: primary
  reads:
    bind: "${READS:-127.0.0.1:5001}"
    pool: replicas

pools:
  primary:                          # while no node is the primary, clients are refused
    backends: *nodes
    balance: first                  # if two nodes ever pass, writes still go to only one
    health:
      <<: *check
      role: primary
      close_sessions: true          # otherwise a connection pool would stay on the old primary

  replicas:
    backends: *nodes
    balance: least_load             # sessions are long-lived, so balance by the number open
    fallback_pool: primary          # with no replica, reads go to the primary
    health:                         # no close_sessions: a long query may finish on a promoted replica
      <<: *check
      role: replica
