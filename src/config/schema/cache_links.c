/* The settings of caches and of short links. */
#include "config/schema/schema.h"

/* clang-format off */

#define OWNER struct cache_config
static const struct setting cache_settings[] = {
    SETTING(size, .type = &size_type, .min = 256 << 10, .max = 1LL << 42, .default_text = "256MiB",
            .help = "The most memory that it takes, overhead included"),
    SETTING(max_object, .type = &size_type, .min = 1, .max = 1 << 30,
            .help = "The largest body to store; by default 8MiB, or an eighth of a smaller size"),
    SETTING(max_spill, .type = &size_type, .min = 0, .max = 1LL << 48, .default_text = "4GiB",
            .help = "The most that is kept in a temporary file for slow clients; 0 for no file"),
    SETTING(dir, .type = &folder_type,
            .help = "A folder in which objects survive restarts and upgrades"),
    SETTING(disk_size, .type = &size_type, .min = 1 << 20, .max = 1LL << 50,
            .help = "The most that dir takes; with it, the disk holds what memory cannot"),
};
SECTION(cache, .noun = "cache");
#undef OWNER

#define OWNER struct route_cache
static const struct setting route_cache_settings[] = {
    SETTING(name, .type = &reference_type, .required = true,
            .help = "Which of the file's caches to use"),
    SETTING(ttl, DURATION(SECOND), OR_OFF, .default_text = "off",
            .help = "How long to keep a response that gives no lifetime of its own"),
    SETTING(heuristic, .type = &flag_type, .default_text = "false",
            .help = "Without a ttl, whether a response with no lifetime is kept for a tenth of "
                    "its age"),
    SETTING(stale_if_error, DURATION(SECOND), OR_OFF, .default_text = "off",
            .help = "How long a stale response with no stale-if-error may replace an error"),
    SETTING(set_cookie, .type = &flag_type, .default_text = "false",
            .help = "Whether to store an answer with Set-Cookie, and give everyone that cookie"),
    SETTING(ignore_params, LIST_OF(name_pattern_type),
            .help = "Query parameters that neither the key nor the backend gets, such as utm_*"),
    SETTING(purge_from, LIST_OF(network_type),
            .help = "The networks that may send PURGE"),
    SETTING(pass_purges_on, .type = &flag_type, .default_text = "false",
            .help = "Whether a PURGE also goes to every backend of the pool"),
};
SECTION(route_cache, .noun = "route's cache", .shorthand = "name", .is_switch = true,
        .how_to_disable = "remove it");
#undef OWNER

#define OWNER struct links_config
static const struct setting links_settings[] = {
    SETTING(file, .type = &links_file_type, .required = true,
            .help = "The SQLite file that holds the links; it is made if it is missing"),
    SETTING(status, COUNT(301, 308), .default_text = "302",
            .help = "The kind of redirect"),
    SETTING(codes, CHOICE("hash", "counter"), .default_text = "hash",
            .help = "How codes are made; a counter's are the shortest, and can be guessed"),
    SETTING(modulus, COUNT(1, 1000), .default_text = "1",
            .help = "How many daemons can share the counter's sequence"),
    SETTING(residue, COUNT(0, 999), .default_text = "0",
            .help = "This daemon gives the numbers that leave this when divided by the modulus"),
    SETTING(first_code, .type = &text_type, .default_text = "0",
            .help = "The lowest code that the counter may give"),
};
SECTION(links, .noun = "link table");
#undef OWNER

/* clang-format on */
