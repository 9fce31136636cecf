"""This module sets up each proxy as its own manual advises."""
import hashlib
import json
import os
import shutil
from dataclasses import dataclass
from typing import Any, Callable

from . import sign_in, tls
from .builds import ROOT
from .nginx import NEWER_NGINX, Build, find_build, nginx_http, start_nginx
from .origin import PHP_CHILDREN, Origin
from .testbed import HOST, MAX_CONNECTIONS, Server, Testbed, program

CACHE = "edge"
FLOOR = "bare relay"
# These contestants are evenkeel itself, set up differently.
VARIANTS = WITHOUT_FEATURE, ONE_WORKER = "without the feature", "one worker"
MIB = 1 << 20
# Varnish's log cannot be turned off, but the records of a hit can be left out.
VARNISH_RECORDS = """Begin End Link Timestamp Hit Filters ReqStart ReqMethod ReqURL ReqProtocol
    ReqHeader ReqUnset ReqAcct RespProtocol RespStatus RespReason RespHeader RespUnset VCL_call
    VCL_return""".split()
# The format `main` of nginx's own configuration, with the times that are most often added to it.
NGINX_LOG_FORMAT = ('$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
                    '"$http_referer" "$http_user_agent" "$http_x_forwarded_for" $request_time '
                    '$upstream_status $upstream_response_time')
LOG_TEMPLATE = ('${client.ip} - ${log.application:--} [${log.time_local}] "${log.request_line}" '
                '${response.status} ${log.body_bytes_out} "${log.referer:--}" '
                '"${log.user_agent:--}" "${request.header.X-Forwarded-For:--}" '
                '${log.total_seconds} ${log.attempts.status:--} ${log.attempts.total_seconds:--}')


@dataclass(frozen=True)
class Job:
    """A job is what the proxies are asked to do."""
    is_http: bool = False
    is_bulk: bool = False
    is_logged: bool = False
    has_log_template: bool = False  # The log is in the operator's own format.
    is_traced: bool = False  # One request in a hundred is sampled.
    is_tls: bool = False
    is_http2: bool = False
    many_clients: bool = False  # Thousands of clients come at once.
    serves_files: bool = False
    is_fastcgi: bool = False
    rewrites: bool = False  # A regex rewrites the path, and three headers are templated.
    cache_mib: int = 0
    disk_mib: int = 0  # The cache may hold this much on disk, beside `cache_mib` in memory.
    routes: int = 0
    rate: int = 0  # Each client may make this many requests a second.
    applications: int = 0
    auth: str = ""  # Each request signs in by this type: basic, jwt or forward.
    workers: int = 1


def start_evenkeel(testbed: Testbed, port: int, config: dict[str, Any]) -> Server:
    # The binary is copied so that another user can run it, wherever the checkout is.
    binary = shutil.copy(testbed.build.binary, testbed.folder / f"evenkeel-{port}")
    path = testbed.write(f"{port}.yaml",
                         json.dumps({**config, "admin": {"socket": f"{port}.sock"}}))
    return testbed.start(testbed.build.name, port, [*testbed.tool, str(binary), "run", "-c", path])


def start_collector(testbed: Testbed) -> str:
    """The result is the URL of a server that takes any spans and discards them."""
    port = testbed.free_port()
    start_nginx(testbed, "collector", port, nginx_http(testbed, f"""
        server {{ listen {HOST}:{port}; client_max_body_size 0; return 200; }}"""))
    return f"http://{HOST}:{port}"


def auth_entry(testbed: Testbed, job: Job) -> dict[str, Any]:
    if job.auth == "basic":
        return {"file": testbed.write("users", sign_in.USERS)}
    if job.auth == "jwt":
        return {"key": testbed.write("issuer.pem", sign_in.PUBLIC_KEY), "issuer": sign_in.ISSUER,
                "audience": "shop", "require": {"scope": "orders"}}
    return {"pool": "service", "path": "/auth", "copy_headers": ["X-User"]}


def evenkeel(testbed: Testbed, job: Job, origin: Origin) -> Server:
    port = testbed.free_port()
    listener: dict[str, Any] = {"bind": f"{HOST}:{port}", "pool": "app"}
    if job.is_http:
        listener.update(mode="http", routes=[{"match": {"path": f"/area-{n}/**"}, "pool": "app"}
                                             for n in range(job.routes)])
    config: dict[str, Any] = {
        "workers": job.workers,
        "listeners": {"web": listener},
        "pools": {"app": {"backends": [f"{HOST}:{origin.port}"]}},
    }
    # The timeouts are as long as the peers', because clients are paused during others' turns.
    if job.many_clients:
        waits = ["idle", *["request_head"] * job.is_http, *["handshake"] * job.is_tls]
        listener["timeouts"] = dict.fromkeys(waits, "600s")
    if job.is_tls:
        listener["tls"] = {"certificates": [{"cert": tls.certificate(testbed)}],
                           "min_version": "1.3", "ciphers": tls.CIPHER}
    if job.cache_mib:
        listener["routes"] = [{"pool": "app", "cache": CACHE}]
        config["caches"] = {CACHE: {"size": f"{job.cache_mib}MiB", "max_object": "1MiB"}}
    if job.disk_mib:
        config["caches"][CACHE].update(dir=f"{port}.cache", disk_size=f"{job.disk_mib}MiB")
    if job.serves_files:
        listener["routes"] = [{"files": str(testbed.folder)}]
        del listener["pool"], config["pools"]
    if job.is_fastcgi:
        config["pools"]["app"] = {"backends": [f"{HOST}:{origin.php_port}"], "protocol": "fastcgi",
                                  "fastcgi": {"root": str(testbed.folder)}}
    if job.rewrites:
        listener["routes"] = [{
            "match": {"path_regex": r"^/u/(?<id>\d+)$"}, "rewrite": "/small?id=${match.id}",
            "request_headers": {"set": {"X-Client": "${client.ip}:${client.port}",
                                        "X-Site": "${request.scheme}://${request.host}",
                                        "X-Original-URI": "${request.uri}"}}}]
    if job.rate:
        listener["limits"] = "each"
        config["limits"] = {"each": {"rate": f"{job.rate}/s", "key": "client_ip"}}
    if job.applications:
        listener["auth"] = "api_key"
        config["applications"] = {f"app-{n}": {
            "key_sha256": hashlib.sha256(b"key-%d" % n).hexdigest(),
            "paths": [f"GET /area-{900 + rule}/**" for rule in range(100)],
        } for n in range(job.applications)}
    if job.auth:
        listener["auth"] = "users"
        config["auth"] = {"users": {"type": job.auth, **auth_entry(testbed, job)}}
    if origin.service:
        config["pools"]["service"] = {"backends": [f"{HOST}:{origin.service.port}"]}
    if job.is_logged:
        form = {"template": LOG_TEMPLATE} if job.has_log_template else {"format": "combined"}
        config["access_log"] = {"path": f"{port}.access", **form}
    if job.is_traced:
        config["tracing"] = {"otlp": start_collector(testbed), "sample": "1/100"}
    return start_evenkeel(testbed, port, config)


def haproxy(testbed: Testbed, job: Job, origin: Origin) -> Server:
    port = testbed.free_port()
    tuning = [f"nbthread {job.workers}", f"maxconn {MAX_CONNECTIONS}", "tune.pipesize 1048576"]
    options = ["mode http", "http-reuse always"] if job.is_http else ["option tcp-smart-connect"]
    bind, backend = f"bind {HOST}:{port}", [f"server origin {HOST}:{origin.port}"]
    if job.is_logged:
        options += ["log stdout format raw local0", "option httplog"]
    if job.many_clients:
        tuning += ["tune.maxaccept -1", "tune.pool-low-fd-ratio 90", "tune.pool-high-fd-ratio 95"]
        options += ["default-server pool-purge-delay 600s"]
    if job.is_tls:
        bind += (f" ssl crt {tls.certificate(testbed)} ssl-min-ver {tls.VERSION}"
                 f" ciphersuites {tls.CIPHER} alpn h2,http/1.1")
    if job.cache_mib:
        backend += [f"http-request cache-use {CACHE}", f"http-response cache-store {CACHE}",
                    f"cache {CACHE}", f"total-max-size {job.cache_mib}", f"max-object-size {MIB}",
                    "max-age 3600"]
    if job.is_fastcgi:
        backend = [f"server origin {HOST}:{origin.php_port} proto fcgi", "use-fcgi-app php",
                   "fcgi-app php", f"docroot {testbed.folder}", "option keep-conn"]
    if job.rewrites:
        backend += ['http-request set-header X-Client "%[src]:%[src_port]"',
                    'http-request set-header X-Site "%[ssl_fc,iif(https,http)]://%[req.hdr(host)]"',
                    'http-request set-header X-Original-URI "%[pathq]"',
                    r"http-request replace-pathq '^/u/(\d+)$' '/small?id=\1'"]
    if job.is_bulk and job.cache_mib:
        tuning += ["tune.bufsize 131072"]
    elif job.is_bulk:
        options += ["option splice-request", "option splice-response"]
    areas = testbed.write(f"{port}.map", "".join(f"/area-{n}/ app\n" for n in range(job.routes)))
    routing = f"use_backend %[path,map_beg({areas})]" if job.routes else ""
    path = testbed.write(f"{port}.cfg", "\n".join([
        "global", *tuning,
        "defaults", "timeout connect 5s", "timeout client 600s", "timeout server 600s", *options,
        "frontend web", bind, routing, "default_backend app",
        "backend app", *backend, ""]))
    return testbed.start("HAProxy", port, [program("haproxy"), "-db", "-f", path])


def nginx_features(testbed: Testbed, job: Job, port: int) -> str:
    """The directives belong in the http block."""
    lines = []
    if job.has_log_template:
        lines.append(f"log_format own '{NGINX_LOG_FORMAT}';")
    if job.rate:
        lines.append(f"""limit_req_zone $binary_remote_addr zone=each:1m rate={job.rate}r/s;
            limit_req zone=each; limit_req_status 429; limit_req_log_level info;""")
    if job.is_tls:
        pem = tls.certificate(testbed)
        lines.append(f"""ssl_certificate {pem}; ssl_certificate_key {pem};
            ssl_protocols {tls.VERSION}; ssl_conf_command Ciphersuites {tls.CIPHER};""")
    if job.disk_mib:
        # Every file of the working set stays open, and the manager evicts without pausing.
        lines.append(f"""proxy_cache_path {testbed.folder}/{port}.cache keys_zone={CACHE}:10m
                max_size={job.disk_mib}m use_temp_path=off levels=1 inactive=1d
                manager_files=100000;
            proxy_cache {CACHE}; open_file_cache max=10000 inactive=1h;""")
    elif job.cache_mib:
        lines.append(f"""proxy_cache_path {testbed.folder}/{port}.cache keys_zone={CACHE}:10m
                max_size={job.cache_mib}m use_temp_path=off;
            proxy_cache {CACHE}; open_file_cache max=1000;""")
    if job.serves_files:
        # For a small file, one writev costs less than a write and a sendfile.
        lines.append("open_file_cache max=1000;" + " sendfile on; tcp_nopush on;" * job.is_bulk)
    elif job.is_bulk:
        lines.append("sendfile on; tcp_nopush on;" if job.cache_mib else
                     "proxy_buffer_size 256k; proxy_buffering off; proxy_buffers 4 256k;")
    return "\n".join(lines)


def nginx_locations(testbed: Testbed, job: Job) -> str:
    if job.serves_files:
        return f"root {testbed.folder};"
    if job.is_fastcgi:
        return f"""root {testbed.folder};
            location / {{
                include /etc/nginx/fastcgi.conf; fastcgi_keep_conn on; fastcgi_pass app;
            }}"""
    if job.auth:
        # The subrequest has only the headers that oauth2-proxy's manual asks for.
        return """location / {
                auth_request /auth; auth_request_set $user $upstream_http_x_user;
                proxy_pass http://app;
                proxy_set_header Connection ""; proxy_set_header X-User $user;
            }
            location = /auth {
                internal; proxy_pass http://service; proxy_pass_request_body off;
                proxy_set_header Connection ""; proxy_set_header Content-Length "";
                proxy_set_header Host $host; proxy_set_header X-Real-IP $remote_addr;
                proxy_set_header X-Forwarded-Uri $request_uri;
            }"""
    if job.rewrites:
        return r"""location / {
                rewrite ^/u/(\d+)$ /small?id=$1 break; proxy_pass http://app;
                proxy_set_header Connection "";
                proxy_set_header X-Client $remote_addr:$remote_port;
                proxy_set_header X-Site $scheme://$host;
                proxy_set_header X-Original-URI $request_uri;
            }"""
    return "\n".join(f"location {path} {{ proxy_pass http://app; }}"
                     for path in ["/", *(f"/area-{n}/" for n in range(job.routes))])


def nginx_body(testbed: Testbed, job: Job, origin: Origin, port: int, build: Build) -> str:
    listen = f"listen {HOST}:{port} backlog=4096 reuseport"
    if not job.is_http:
        return f"""stream {{ server {{ {listen}; proxy_pass {HOST}:{origin.port};
            {"proxy_buffer_size 256k;" if job.is_bulk else ""} }} }}"""
    if job.is_tls:
        listen += " ssl"
    if job.is_http2:
        listen += "; http2 on" if build.version >= (1, 25, 1) else " http2"
    # An idle connection to php-fpm holds one of its children.
    most_idle = (PHP_CHILDREN // 2 if job.is_fastcgi else
                 MAX_CONNECTIONS if job.many_clients else 1024)
    # In the http block, its `access_log off` would overrule this.
    form = "own" if job.has_log_template else "combined"
    log = f"access_log {testbed.folder}/{port}.access {form} buffer=64k;" if job.is_logged else ""
    ports = {"app": origin.php_port or origin.port}
    if origin.service:
        ports["service"] = origin.service.port
    upstreams = "\n".join(f"""upstream {name} {{
            server {HOST}:{each};
            keepalive {most_idle}; keepalive_requests 1000000000; keepalive_timeout 600s;
        }}""" for name, each in ports.items())
    return nginx_http(testbed, f"""
        {upstreams}
        {nginx_features(testbed, job, port)}
        server {{
            {listen}; {log}
            proxy_http_version 1.1; proxy_set_header Connection "";
            {nginx_locations(testbed, job)}
        }}""")


def nginx_proxy(testbed: Testbed, job: Job, origin: Origin, name: str, build: Build) -> Server:
    port = testbed.free_port()
    return start_nginx(testbed, name, port, nginx_body(testbed, job, origin, port, build),
                       job.workers, job.many_clients, build)


def nginx(testbed: Testbed, job: Job, origin: Origin) -> Server:
    return nginx_proxy(testbed, job, origin, "nginx", find_build("nginx"))


def newer_nginx(testbed: Testbed, job: Job, origin: Origin) -> Server:
    assert NEWER_NGINX
    build = find_build(NEWER_NGINX)
    return nginx_proxy(testbed, job, origin, "nginx " + ".".join(map(str, build.version)), build)


def h2o(testbed: Testbed, job: Job, origin: Origin) -> Server:
    port = testbed.free_port()
    listen: dict[str, Any] = {"host": HOST, "port": port}
    if job.is_tls:
        # OCSP stapling is off because it would send requests to other hosts. The key stays in the
        # process, as the other proxies' keys do.
        pem = tls.certificate(testbed)
        listen["ssl"] = {"certificate-file": pem, "key-file": pem, "ocsp-update-interval": 0,
                         "neverbleed": "OFF"}
    paths = {path: {"proxy.reverse.url": f"http://{HOST}:{origin.port}{path}"}
             for path in ["/", *(f"/area-{n}/" for n in range(job.routes))]}
    if job.serves_files:
        paths = {"/": {"file.dir": str(testbed.folder)}}
    config: dict[str, Any] = {
        "listen": listen, "hosts": {"default": {"paths": paths}},
        "num-threads": job.workers, "max-connections": MAX_CONNECTIONS,
        "handshake-timeout": 600, "http1-request-timeout": 600, "http2-idle-timeout": 600,
        "proxy.timeout.io": 600_000, "proxy.timeout.keepalive": 600_000,
        "proxy.emit-x-forwarded-headers": "OFF", "proxy.emit-via-header": "OFF",
    }
    if os.geteuid() == 0:
        config["user"] = "nobody"
    if job.is_logged:
        config["access-log"] = f"{testbed.folder}/{port}.access"
    path = testbed.write(f"{port}.conf", json.dumps(config, indent=1))
    return testbed.start("h2o", port, [program("h2o"), "-c", path])


def varnish(testbed: Testbed, job: Job, origin: Origin) -> Server:
    """An idle thread ends after five minutes and takes its CPU time along, so rows end sooner."""
    port = testbed.free_port()
    parameters = {"thread_pools": job.workers, "thread_pool_min": 200,
                  "thread_pool_max": MAX_CONNECTIONS,
                  "thread_queue_limit": MAX_CONNECTIONS, "listen_depth": 4096, "timeout_idle": 600,
                  "vsl_mask": ",".join(f"-{record}" for record in VARNISH_RECORDS)}
    return testbed.start("Varnish", port, [
        program("varnishd"), "-F", "-j", "none", "-T", "none",
        "-n", f"{testbed.folder}/{port}.work",
        "-a", f"{HOST}:{port}", "-b", f"{HOST}:{origin.port}", "-s", f"malloc,{job.cache_mib}m",
        *(f"-p{name}={value}" for name, value in parameters.items())])


def bare_relay(testbed: Testbed, job: Job, origin: Origin) -> Server:
    port = testbed.free_port()
    binary = shutil.copy(ROOT / "build/bare-relay", testbed.folder)
    return testbed.start(FLOOR, port, [str(binary), str(port), str(origin.port),
                                       "splice" if job.is_bulk else "copy"])


Starter = Callable[[Testbed, Job, Origin], Server]
NGINXES: tuple[Starter, ...] = (nginx, newer_nginx) if NEWER_NGINX else (nginx,)
