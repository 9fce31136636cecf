# A web application: routes, a canary, sticky sessions, retries, a limit and an access log.
#
#   evenkeel run -c conf/web.yaml
#   curl -i http://127.0.0.1:8080/ping

access_log: {path: "-", format: combined}   # stdout; with a file, USR1 reopens it

listeners:
  web:
    bind: 127.0.0.1:8080
    mode: http
    pool: site                      # serves requests that match no route
    trusted_proxies: 127.0.0.2      # such as a CDN in front; its X-Forwarded-For is trusted
    max_body: 1MiB
    response_headers:
      set: {X-Content-Type-Options: nosniff}
      remove: Server
    routes:                         # the first match wins
      - match: {path: /ping}
        respond: {body: "pong\n"}

      - match: {host: www.localhost}
        redirect: {host: "localhost:8080", status: 308}   # keeps the path and the query

      - name: api                   # names the route in reloads and the JSON log
        match: {path: /api/**}      # /api and all below it
        split: {api: 9, canary: 1}
        split_key: cookie:session   # each user stays in the same pool
        replace_prefix: {from: /api, to: /}
        limits: per_token
        timeouts: {response: 10s}

      - name: uploads               # no action, so the listener's pool serves it
        match: {path: /upload, method: [POST, PUT]}
        max_body: 1GiB

pools:
  site:                             # WebSockets and event streams need no setting
    backends:                       # cookies identify a backend by name, so its address can change
      - {name: one, address: 127.0.0.1:9001}
      - {name: two, address: 127.0.0.1:9002}
    sticky: {cookie: route, secret: change-me}
    health: {type: http, path: /healthz}
  api:
    balance: p2c
    backends: [127.0.0.1:9011, 127.0.0.1:9012]
    retry_on: [502, 503]            # idempotent requests only; a POST is never sent twice
    health: {type: http, path: /healthz}
  canary:                           # the split skips this pool while it is down
    backends: 127.0.0.1:9021
    health: {type: http, path: /healthz}

limits:
  per_token:
    key: header:Authorization       # requests without the header are counted by client address
    rate: 100/s                     # past this, 429 with Retry-After
    burst: 200
