# Django on gunicorn, with static files and uploads.
#
#   gunicorn --workers 4 --bind 127.0.0.1:8000 site.wsgi &
#   evenkeel run -c conf/django.yaml

listeners:
  web:
    bind: ${BIND:-127.0.0.1:8080}
    mode: http
    pool: django
    max_body: 100MiB
    buffer: {request: all, response: all}   # slow clients hold none of gunicorn's workers
    compress: [zstd, br, gzip]
    routes:
      - match: {path: /static/**}           # STATIC_ROOT is the folder static in this one
        files: ${SITE:-/srv/site}
      - match: {path: /media/**}            # and MEDIA_ROOT is media
        files: ${SITE:-/srv/site}
        response_headers:                   # an uploaded page must not run as part of the site
          set: {Content-Security-Policy: sandbox, X-Content-Type-Options: nosniff}

pools:
  django:
    backends: ${GUNICORN:-127.0.0.1:8000}
