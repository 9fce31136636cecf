# MariaDB or MySQL with replicas: one port that always leads to the primary, and one for reads.
#
#   DB_PASSWORD=... evenkeel run -c conf/mariadb.yaml
#   mariadb -h 127.0.0.1 -P 3306    # the primary
#   mariadb -h 127.0.0.1 -P 3307    # a replica
#
# The primary is the node that has read_only off, so every other node must have it on. evenkeel
# promotes nothing. Write your own values over the variables, or set them in the environment.
# docs/recipes.md walks through a switch.

x-nodes: &nodes                     # both pools list every node; the checks find each node's role
  - {name: db1, address: "${DB1:-127.0.0.1:3311}"}
  - {name: db2, address: "${DB2:-127.0.0.1:3312}"}

x-check: &check
  type: mysql
  user: "${DB_USER:-evenkeel}"      # needs no privileges
  password: "${DB_PASSWORD:-}"
  interval: "${CHECK_INTERVAL:-1s}"
  timeout: 2s
  fall: 2                           # a single failed check closes no connection
  rise: 3                           # above fall, so the old primary is down before the new one is up

listeners:                          # TCP has no idle timeout unless you set one, so sessions last
  writes:
    bind: "${WRITES:-127.0.0.1:3306}"
    pool: primary
  reads:
    bind: "${READS:-127.0.0.1:3307}"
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
