# An application that takes itself to be at /, served under /tool.
#
#   evenkeel run -c conf/subpath.yaml

listeners:
  web:
    bind: ${BIND:-127.0.0.1:8080}
    mode: http
    routes:
      - match: {path: /tool}                # relative links need the slash
        redirect: "/tool/?${request.query}"
      - match: {path: /tool/**}
        replace_prefix: {from: /tool, to: /, responses: true}   # also in redirects and cookies
        cookies: {http_only: true, same_site: lax}
        pool: tool

pools:
  tool:
    backends: ${TOOL:-127.0.0.1:8000}
