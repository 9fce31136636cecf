# A PHP site on php-fpm. This is WordPress's layout; Laravel and Symfony need no folders.
#
#   SITE=/srv/blog evenkeel run -c conf/php.yaml

listeners:
  web:
    bind: ${BIND:-127.0.0.1:8080}
    mode: http
    max_body: 64MiB
    buffer: {request: all, response: all}   # slow clients hold none of php-fpm's processes
    compress: [zstd, br, gzip]
    routes:
      - match: {path_regex: '^/wp-content/uploads/.*\.php'}
        respond: {status: 404}              # holds after a rewrite too, and in any letter case
      - match: {path: /wp-content/uploads/**}
        files: ${SITE:-/srv/blog}           # with no pool, so an uploaded script never runs
      - files: ${SITE:-/srv/blog}           # scripts, and whatever is not a file, go to the pool
        pool: php

pools:
  php:
    protocol: fastcgi
    backends: ${PHP_FPM:-unix:/run/php/php-fpm.sock}
    fastcgi: {root: "${SITE:-/srv/blog}", script: index.php, folders: /wp-admin}
