#include "limit/limit.h"

#include <pthread.h>

#include "base/hash.h"
#include "base/random.h"
#include "http/mask.h"
#include "route/template.h"

#define IPV6_NETWORK_BYTES 8

static nanos wall_clock_offset;

static void set_clock(void)
{
    wall_clock_offset = clock_wall() - clock_now();
}

nanos limit_time(nanos monotonic)
{
    return monotonic + wall_clock_offset;
}

static bool start(struct record *record, void *workers)
{
    struct limit_state *state = (struct limit_state *)record;
    state->secret = random_seed();
    state->limiter = limiter_create();
    return state->limiter &&
           counters_init(&state->counters, LIMIT_COUNTER_COUNT, *(unsigned *)workers);
}

static void finish(struct record *record)
{
    struct limit_state *state = (struct limit_state *)record;
    limiter_free(state->limiter);
    counters_free(&state->counters);
}

void limit_states_init(struct registry *states)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_clock);
    registry_init(states, sizeof(struct limit_state), finish);
}

bool limit_init(struct limit *limit, const struct limit_config *config, struct registry *states,
                unsigned workers)
{
    *limit = (struct limit){config, registry_hold(states, config->section.name, start, &workers)};
    return limit->state != NULL;
}

void limit_activate(const struct limit *limit, nanos now)
{
    const struct limit_config *config = limit->config;
    struct limiter_settings settings = {
        .kind = config->rate.period > 0 ? config->algorithm : NULL,
        .params = {config->rate, config->burst, config->cells},
        .max_keys = config->max_keys,
        .max_in_flight = config->max_in_flight,
        .max_waiting = config->max_queue,
    };
    limit->state->epoch += limiter_configure(limit->state->limiter, &settings, limit_time(now));
}

/* One IPv6 client usually has a whole /64 to choose its address from. */
struct slice limit_key_for_address(const struct ip *ip, struct address_key *buffer)
{
    memset(buffer, 0, sizeof *buffer);
    memcpy(&buffer->ip, ip, ip_is_v4(ip) ? sizeof buffer->ip : IPV6_NETWORK_BYTES);
    return (struct slice){&buffer->nul, sizeof *buffer};
}

/* Within a template, the address and the path count as they do alone. */
static struct slice expand_key(const struct key_source *source, const struct request *request)
{
    struct request counted = *request;
    struct address_key network;
    limit_key_for_address(&request->client, &network);
    if (ip_is_known(&request->client))
        memcpy(&counted.client, &network.ip, sizeof counted.client);
    counted.client_text.string[0] = '\0';
    counted.path.length = slice_length_before(counted.path, ";");
    return request_key(&counted, source);
}

struct slice limit_key_of(const struct limit *limit, struct request *request,
                          struct address_key *buffer)
{
    const struct key_source *source = &limit->config->key;
    struct slice key = source->kind == KEY_CLIENT_IP  ? slice_of("")
                       : source->kind == KEY_TEMPLATE ? expand_key(source, request)
                                                      : request_key(request, source);
    if (source->kind == KEY_PATH && key.length > 0)
        key = slice_split(&key, ';'); /* or each path parameter would get its own quota */
    return key.length > 0 ? key : limit_key_for_address(&request->client, buffer);
}

uint64_t limit_fingerprint(const struct limit *limit, struct slice key)
{
    return hash_seeded(key, limit->state->secret);
}

static bool has_secret_claim(const struct template *template)
{
    ARRAY_EACH (part, template->parts) {
        if (part->value.kind == VALUE_CLAIM && name_suggests_credential(part->value.name))
            return true;
    }
    return false;
}

static bool may_be_credential(const struct key_source *source)
{
    if (template_uses(source->template, AUTH_VALUES) &&
        !template_uses(source->template, ~(AUTH_VALUES | CONNECTION_VALUES)))
        return has_secret_claim(source->template);
    static const char *const hints[] = {"auth", "key", "token", "secret", "session", "cookie"};
    for (size_t i = 0; source->name && i < LENGTH_OF(hints); i++) {
        if (strcasestr(source->name, hints[i]))
            return true;
    }
    if (source->name && (name_suggests_credential(slice_of(source->name)) ||
                         strcasecmp(source->name, "Referer") == 0))
        return true;
    unsigned from_client = VALUE_SET(VALUE_HEADER) | VALUE_SET(VALUE_COOKIE) |
                           VALUE_SET(VALUE_PARAMETER) | VALUE_SET(VALUE_QUERY) |
                           VALUE_SET(VALUE_URI) | VALUE_SET(VALUE_URL);
    return source->kind == KEY_COOKIE || source->kind == KEY_URI ||
           template_uses(source->template, from_client);
}

void limit_format_key(const struct limit *limit, struct slice key, uint64_t fingerprint,
                      bool is_truncated, struct text *out)
{
    struct address_key address;
    if (key.length == sizeof address && key.data[0] == '\0') {
        memcpy(&address, key.data, sizeof address);
        text_printf(out, "%s%s", ip_is_known(&address.ip) ? ip_format(&address.ip).string : "::",
                    ip_is_v4(&address.ip) ? "" : "/64");
    } else if (is_truncated || limit->config->is_key_hidden ||
               may_be_credential(&limit->config->key)) {
        text_add_string(out, "#");
        text_add_number(out, fingerprint, 16, 16);
    } else {
        text_add_printable(out, key);
    }
}
