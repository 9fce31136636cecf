/* The settings of pools and their backends. */
#include "config/schema/schema.h"
#include "config/values/fastcgi.h"

/* clang-format off */

#define OWNER struct passive_config
static const struct setting passive_settings[] = {
    SETTING(fall, COUNT(1, 1000), OR_OFF, .default_text = "3",
            .help = "Failed tries in a row that take a backend out"),
    SETTING(backoff, DURATION(MILLISECOND), .default_text = "1s",
            .help = "Time until a failed backend is tried again; this doubles with each failed "
                    "try"),
    SETTING(max_backoff, DURATION(MILLISECOND), .default_text = "30s",
            .help = "The most that the back-off grows to"),
    SETTING(outlier_ratio, FACTOR(1, 1000), .default_text = "4",
            .help = "How many times as often as its peers a backend may fail"),
    SETTING(outlier_time, DURATION(MILLISECOND), .default_text = "10s",
            .help = "Time that an outlier is taken out; this doubles each time"),
};
static SECTION(passive, .noun = "passive health check", .how_to_disable = "write {fall: off}");
#undef OWNER

#define OWNER struct backend_config
static const struct setting backend_settings[] = {
    SETTING(address, .type = &address_type, .required = true,
            .help = "Where the backend listens, as host:port, unix:PATH or srv:NAME"),
    SETTING_AT(name, section.name, .type = &name_type,
            .help = "What stats, hashing and reloads know the backend by"),
    SETTING(weight, COUNT(0, MAX_WEIGHT), .default_text = "1",
            .help = "The backend's share of new traffic"),
    SETTING(max_connections, COUNT(1, MAX_CONNECTIONS), OR_OFF, .default_text = "off",
            .help = "The most work in flight on the backend"),
    SETTING(backup, .type = &flag_type, .default_text = "false",
            .help = "Whether the backend serves only when all others are down"),
    SETTING(health_port, COUNT(1, 65535),
            .help = "The port to check on this backend"),
    SETTING(range, .type = &range_type,
            .help = "The keys that the backend holds, under 'balance: range'"),
};
static SECTION(backend, .noun = "backend", .shorthand = "address");
#undef OWNER

#define OWNER struct pool_timeouts
static const struct setting pool_timeouts_settings[] = {
    SETTING(connect, TIMEOUT, .default_text = "2s",
            .help = "Time that one try to connect may take"),
    SETTING(queue, DURATION(0), OR_OFF, .default_text = "5s",
            .help = "Time that a client may wait for a backend that is not full"),
    SETTING(response, TIMEOUT, .default_text = "60s",
            .help = "Time from a request's last byte to the head of its response"),
    SETTING(stream, TIMEOUT, .default_text = "1h",
            .help = "Time that a backend may be silent within a body"),
    SETTING(idle, TIMEOUT, .default_text = "60s",
            .help = "Time that an unused connection to a backend is kept"),
};
static SECTION(pool_timeouts, .noun = "pool timeout");
#undef OWNER

#define OWNER struct sticky_config
static const struct setting sticky_settings[] = {
    SETTING(cookie, .type = &cookie_name_type, .required = true,
            .help = "The name of the cookie to set, such as route"),
    SETTING(secret, .type = &text_type, .secret = true,
            .help = "Text that keeps outsiders from working out a backend's cookie"),
    SETTING(max_age, DURATION(SECOND), OR_OFF, .default_text = "off",
            .help = "How long a browser keeps the cookie; by default, until it closes"),
};
static SECTION(sticky, .noun = "sticky section", .is_switch = true,
               .how_to_disable = "remove it");
#undef OWNER

#define OWNER struct budget_config
static const struct setting budget_settings[] = {
    SETTING(share, .type = &fraction_type, .default_text = "20%",
            .help = "Retries allowed, as a share of requests"),
    SETTING(floor, .type = &rate_type, .max = MAX_TOKENS, .default_text = "10/s",
            .help = "Retries allowed on top of the share, for a quiet pool"),
};
static SECTION(budget, .noun = "retry budget");
#undef OWNER

#define OWNER struct hedge_config
static const struct setting hedge_settings[] = {
    SETTING(enabled, .type = &flag_type, .default_text = "true",
            .help = "Whether to hedge; 'hedge: true' and 'hedge: false' are short for it"),
    SETTING(after, DURATION(MILLISECOND),
            .help = "Time to wait for the first backend; by default, the pool's usual p95"),
    SETTING(budget, .type = &fraction_type, .default_text = "5%",
            .help = "Hedges allowed, as a share of the requests that could be hedged"),
};
static SECTION(hedge, .noun = "hedge", .shorthand = "enabled", .is_switch = true);
#undef OWNER

#define OWNER struct fastcgi_config
static const struct setting fastcgi_settings[] = {
    SETTING(root, .type = &fastcgi_root_type, .required = true,
            .help = "The folder of the scripts, as the backends see it, such as /var/www"),
    SETTING(script, .type = &fastcgi_script_type,
            .help = "The script that gets every path which names no other"),
    SETTING(index, .type = &fastcgi_index_type, .default_text = "index.php",
            .help = "The script that a folder's path runs"),
    SETTING(extensions, LIST_OF(fastcgi_extension_type), .default_text = ".php",
            .help = "The endings of the scripts that a path may name"),
    SETTING(folders, LIST_OF(fastcgi_folder_type),
            .help = "Folders that run their own index, and may have a dot in their name"),
    SETTING(path_info, .type = &flag_type, .default_text = "false",
            .help = "Whether 'script' gets the whole path as PATH_INFO"),
    SETTING(params, .type = &fastcgi_params_type, .secret = true, .is_template = true,
            .help = "CGI variables to add or replace"),
};
static SECTION(fastcgi, .noun = "fastcgi section", .shorthand = "root", .is_switch = true,
               .how_to_disable = "remove it");
#undef OWNER

#define OWNER struct pool_config
static const struct setting pool_settings[] = {
    SETTING(backends, .shape = SHAPE_LIST, .section = &backend_section, .required = true,
            .help = "The servers to balance over, such as [127.0.0.1:9001, 127.0.0.1:9002]"),
    SETTING(balance, .type = &picker_type, .default_text = "smooth_wrr",
            .help = "How a backend is picked"),
    SETTING(hash_key, KEY("client_ip"), .default_text = "client_ip",
            .help = "The key that a hashing picker hashes"),
    SETTING(ring, CHOICE("evenkeel", "libmemcached", "nginx"), .default_text = "evenkeel",
            .help = "Whose ketama ring to build"),
    SETTING(bounded_load, FACTOR(1, 1000), .default_text = "off",
            .help = "How many times its share of the work in flight a backend may hold"),
    SETTING(slow_start, TIMEOUT, .default_text = "off",
            .help = "Time over which a recovered or added backend grows to its share"),
    SETTING(subset, COUNT(1, 1000000), OR_OFF, .default_text = "off",
            .help = "How many of the backends this daemon uses"),
    SETTING(on_down, CHOICE("next", "fail"), .default_text = "next",
            .help = "Whether the keys of a backend that is down move, or are refused"),
    SETTING(all_down, CHOICE("reject", "try_all"), .default_text = "reject",
            .help = "What happens to clients while no backend is up"),
    SETTING(fallback_pool, .type = &reference_type,
            .help = "The pool that serves while no backend is up"),
    SETTING(retries, COUNT(0, MAX_RETRIES), .default_text = "2",
            .help = "How many other backends to try after one fails"),
    SETTING(retry_on, LIST_OF(status_type),
            .help = "Statuses that are retried too, where a retry is safe"),
    SETTING(retry_budget, .section = &budget_section,
            .help = "A cap on retries of requests that were sent"),
    SETTING(overload, CHOICE("auto", "off"), .default_text = "auto",
            .help = "Whether the backends' limits are found, and work that would be wasted is shed"),
    SETTING(hedge, .section = &hedge_section,
            .help = "Sends a slow GET or HEAD to a second backend too"),
    SETTING(sticky, .section = &sticky_section,
            .help = "Keeps each browser on one backend, by a cookie"),
    SETTING(protocol, CHOICE("http1", "http2", "fastcgi"), .default_text = "http1",
            .help = "What is spoken to the backends of an HTTP listener"),
    SETTING(fastcgi, .section = &fastcgi_section,
            .help = "Which script a request runs, under 'protocol: fastcgi'"),
    SETTING(tls, .section = &backend_tls_section,
            .help = "Speaks TLS to the backends"),
    SETTING(send_proxy_protocol, CHOICE("off", "v1", "v2"), .default_text = "off",
            .help = "Whether each connection starts with a PROXY header"),
    SETTING(max_idle, COUNT(0, 1000000), .default_text = "10000",
            .help = "Unused connections that each worker keeps to each backend"),
    SETTING(max_queue, COUNT(0, 1000000), .default_text = "1024",
            .help = "The most clients that may wait for a backend that is not full"),
    SETTING(timeouts, .section = &pool_timeouts_section,
            .help = "Time limits on the backend side"),
    SETTING(health, .section = &health_section,
            .help = "Regular checks of each backend"),
    SETTING(passive_health, .section = &passive_section,
            .help = "When failures of real traffic take a backend out"),
};
SECTION(pool, .noun = "pool");
#undef OWNER

/* clang-format on */
