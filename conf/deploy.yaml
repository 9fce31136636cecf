# A web application that is deployed with no failed request: first to a canary, then to one server
# at a time.
#
#   evenkeel run -c conf/deploy.yaml
#
# Write your own values over the variables, or set them in the environment. docs/recipes.md has the
# steps of the canary and the script of the rollout.

# The state file keeps a server drained if evenkeel restarts in the middle of a deploy.
state_file: "${STATE_DIRECTORY:-state}/deploy.state"

x-health: &health
  type: http
  path: /healthz                    # should pass only once the application can serve
  interval: "${CHECK_INTERVAL:-1s}"

listeners:
  web:
    bind: "${LISTEN:-127.0.0.1:8080}"
    mode: http
    routes:
      - name: preview               # try the canary before any user does
        match:
          header: {X-Canary: always}
          client: 127.0.0.0/8       # the networks that your own people come from
        pool: canary

      - name: users
        split: {app: 100, canary: 0}    # edit and reload; 90 and 10 give the canary a tenth
        split_key: cookie:session       # each user always sees the same release

pools:
  app:
    backends:                       # the names are what `evenkeel backend` takes
      - {name: one, address: "${APP1:-127.0.0.1:9001}"}
      - {name: two, address: "${APP2:-127.0.0.1:9002}"}
      - {name: three, address: "${APP3:-127.0.0.1:9003}"}
    balance: p2c                    # steers round a server that is slow while its caches are cold
    retry_on: [502, 503]            # retries only idempotent requests; draining protects a POST
    health: *health

  canary:                           # while it is down or drained, its users go to the other pool
    backends:
      - {name: canary, address: "${CANARY:-127.0.0.1:9011}"}
    health: *health
