# Single sign-on in front of an application that has none, by oauth2-proxy and any OIDC provider.
#
#   oauth2-proxy --http-address=127.0.0.1:4180 --reverse-proxy --set-xauthrequest \
#       --provider=oidc --oidc-issuer-url=https://id.example.com --client-id=... ... &
#   evenkeel run -c conf/sso.yaml

auth:
  sso:
    type: forward
    pool: oauth
    path: /oauth2/auth
    copy_headers: [X-Auth-Request-User, X-Auth-Request-Email]   # the application gets these
    sign_in: "/oauth2/start?rd=${request.uri}"                  # a script gets 401 instead

listeners:
  web:
    bind: ${BIND:-127.0.0.1:8080}
    mode: http
    pool: app
    auth: sso
    limits: per_user
    routes:
      - match: {path: /oauth2/**}   # oauth2-proxy's own pages
        auth: none
        pool: oauth

limits:
  per_user: {key: "${auth.user}", rate: 100/s}

pools:
  app:
    backends: ${APP:-127.0.0.1:9001}
  oauth:
    backends: ${OAUTH2_PROXY:-127.0.0.1:4180}
