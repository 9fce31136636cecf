/* The settings of limits, and of the Redis server that shared limits are counted in. */
#include "config/schema/schema.h"

/* clang-format off */

#define OWNER struct limit_config
static const struct setting limit_settings[] = {
    SETTING(rate, .type = &rate_type, .max = MAX_TOKENS,
            .help = "The rate of connections or requests allowed, such as 100/s"),
    SETTING(key, KEY("client_ip", "global", "application"), .required = true,
            .help = "What is counted: client_ip for each client apart, or global for all together"),
    SETTING(algorithm, .type = &meter_type, .default_text = "token_bucket",
            .help = "How connections or requests are counted"),
    SETTING(burst, COUNT(1, MAX_TOKENS),
            .help = "How many may arrive at once, or wait; by default, the rate's count"),
    SETTING(cells, COUNT(1, 1000), .default_text = "10",
            .help = "The parts that a sliding window is cut into"),
    SETTING(max_in_flight, COUNT(1, MAX_CONNECTIONS), OR_OFF, .default_text = "off",
            .help = "The most connections or requests that one key may have open"),
    SETTING(on_excess, CHOICE("reject", "queue"), .default_text = "reject",
            .help = "What happens to a connection or request over the limit"),
    SETTING(max_wait, TIMEOUT,
            .help = "The longest wait in the queue; by default 5s, or for a leaky bucket, off"),
    SETTING(max_queue, COUNT(0, 1000000), .default_text = "10000",
            .help = "The most connections or requests that may wait, of all keys together"),
    SETTING(max_keys, COUNT(1, 100000000), .default_text = "1000000",
            .help = "The most keys that are counted apart"),
    SETTING(exempt, LIST_OF(network_type),
            .help = "Networks that the limit does not apply to"),
    SETTING(headers, .type = &flag_type, .default_text = "false",
            .help = "Whether responses carry RateLimit headers"),
    SETTING(dry_run, .type = &flag_type, .default_text = "false",
            .help = "Whether to only count and log what would be refused"),
    SETTING(shared, .type = &flag_type, .default_text = "false",
            .help = "Whether the rate is counted in Redis, across daemons"),
    SETTING(on_redis_failure, CHOICE("local", "allow", "reject"), .default_text = "local",
            .help = "What a shared limit does while Redis does not answer"),
};
SECTION(limit, .noun = "limit");
#undef OWNER

#define OWNER struct redis_config
static const struct setting redis_settings[] = {
    SETTING(address, .type = &address_type, .required = true,
            .help = "Where Redis listens, as host:port or unix:PATH"),
    SETTING(timeout, DURATION(MILLISECOND), .default_text = "50ms",
            .help = "How long a request or connection may wait for Redis"),
    SETTING(user, .type = &text_type,
            .help = "The user to sign in as"),
    SETTING(password, .type = &text_type, .secret = true,
            .help = "The password to sign in with"),
    SETTING(database, COUNT(0, 1000000), .default_text = "0",
            .help = "The number of the database"),
    SETTING(prefix, .type = &text_type, .default_text = "evenkeel:",
            .help = "What the name of every key starts with"),
};
SECTION(redis, .noun = "redis section", .shorthand = "address", .is_switch = true);
#undef OWNER

/* clang-format on */
