# A single-page application, with its API and WebSockets.
#
#   SITE=$PWD/dist evenkeel run -c conf/spa.yaml

listeners:
  web:
    bind: ${BIND:-127.0.0.1:8080}
    mode: http
    compress: [zstd, br, gzip]              # app.js.br or app.js.gz is sent instead, if it exists
    routes:
      - match: {path: /api/**}              # WebSockets and event streams need no setting
        replace_prefix: {from: /api, to: /}
        pool: api
      - match: {path: /assets/**}           # the bundler puts a hash in these names
        files:
          root: ${SITE:-/srv/app}
          cache_control: max-age=31536000, immutable
      - files:                              # any other page is the application's to route
          root: ${SITE:-/srv/app}
          fallback: index.html
          cache_control: no-cache

pools:
  api:
    backends: ${API:-127.0.0.1:9001}
