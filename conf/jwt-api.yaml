# An API that takes JSON Web Tokens from an identity provider.
#
#   JWKS=https://id.example.com/keys ISSUER=https://id.example.com evenkeel run -c conf/jwt-api.yaml

auth:
  reader: &provider
    type: jwt
    jwks: ${JWKS:-http://127.0.0.1:5556/keys}   # the jwks_uri of the provider's OpenID configuration
    issuer: ${ISSUER:-http://127.0.0.1:5556}
    audience: ${AUDIENCE:-shop}
    require: {scope: "orders:read"}
  writer:
    <<: *provider
    require: {scope: "orders:write"}

listeners:
  web:
    bind: ${BIND:-127.0.0.1:8080}
    mode: http
    request_headers: {set: {X-Email: "${auth.claim.email}"}}   # the user is in X-Evenkeel-User
    routes:
      - match: {path: /health}
        pool: api
      - match: {method: [GET, HEAD]}
        auth: reader
        limits: per_user
        pool: api
      - auth: writer
        limits: per_user
        pool: api

limits:
  per_user: {key: "${auth.user}", rate: "${USER_RATE:-100/s}"}

pools:
  api:
    backends: ${API:-127.0.0.1:8000}
