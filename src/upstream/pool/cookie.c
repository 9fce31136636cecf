#include "upstream/pool/cookie.h"

#include <endian.h>
#include <openssl/hmac.h>
#include <stdlib.h>

#include "base/hash.h"

/* A token depends only on the name and the secret, so every daemon with this configuration sets and
 * accepts the same cookies. */
static bool issue_token(struct pool *pool, struct backend *backend, const char *name, char *token)
{
    const char *secret = pool->config->sticky.secret ? pool->config->sticky.secret : "";
    unsigned char digest[EVP_MAX_MD_SIZE];
    if (!HMAC(EVP_sha256(), secret, (int)strlen(secret), (const unsigned char *)name, strlen(name),
              digest, NULL))
        return false;
    uint64_t bits;
    memcpy(&bits, digest, sizeof bits);
    write_hex(be64toh(bits), token);
    return table_put(&pool->by_token, (struct slice){token, STICKY_TOKEN_LENGTH}, backend);
}

/* A backend that DNS has renamed also accepts the cookie of its former name. Former names are added
 * first, so that a backend which has such a name now wins. */
static bool issue_tokens(struct pool *pool)
{
    pool->alias_tokens = calloc(pool->backends.count, STICKY_TOKEN_LENGTH);
    if (!pool->alias_tokens)
        return false;
    ARRAY_EACH (backend, pool->backends) {
        const char *alias = backend->config->alias;
        char *token = pool->alias_tokens[backend - pool->backends.items];
        if (alias && !issue_token(pool, backend, alias, token))
            return false;
    }
    ARRAY_EACH (backend, pool->backends) {
        if (!issue_token(pool, backend, backend->config->section.name, backend->token))
            return false;
    }
    return true;
}

static void write_suffix(const struct pool *pool, uint64_t seed, char suffix[COOKIE_SUFFIX_LENGTH])
{
    char digits[16];
    write_hex(hash_seeded(slice_of(pool->config->section.name), seed), digits);
    suffix[0] = '-';
    memcpy(suffix + 1, digits, COOKIE_SUFFIX_LENGTH - 1);
}

bool cookies_init(struct pool *pool)
{
    write_suffix(pool, 0, pool->cookie_suffix);
    write_suffix(pool, 1, pool->http_cookie_suffix);
    return !pool->config->sticky.cookie || issue_tokens(pool);
}

bool cookies_assign_names(struct pool *pools, size_t count)
{
    struct table owners = {0};
    bool ok = true;
    for (struct pool *pool = pools; ok && pool < pools + count; pool++) {
        const char *name = pool->config->sticky.cookie;
        if (name && !(pool->cookie_owner = table_get(&owners, slice_of(name))))
            ok = table_put(&owners, slice_of(name), pool);
    }
    table_free(&owners);
    return ok;
}

struct slice cookie_suffix(const struct pool *pool, enum cookie_name kind)
{
    if (kind == COOKIE_FOR_HTTP)
        return (struct slice){pool->http_cookie_suffix, COOKIE_SUFFIX_LENGTH};
    bool has_bare_name = pool->config->sticky.cookie && !pool->cookie_owner;
    return (struct slice){pool->cookie_suffix, has_bare_name ? 0 : COOKIE_SUFFIX_LENGTH};
}

static enum cookie_name kind_of(const struct pool *pool, const char *bare_name, struct slice name)
{
    if (!slice_starts_with(name, bare_name))
        return COOKIE_NONE;
    struct slice suffix = slice_from(name, strlen(bare_name));
    if (slice_equal(suffix, cookie_suffix(pool, COOKIE_OWN)))
        return COOKIE_OWN;
    if (slice_equal(suffix, cookie_suffix(pool, COOKIE_FOR_HTTP)))
        return COOKIE_FOR_HTTP;
    if (slice_equal(suffix, (struct slice){pool->cookie_suffix, COOKIE_SUFFIX_LENGTH}))
        return COOKIE_FORMER;
    if (suffix.length == 0)
        return COOKIE_BARE;
    return suffix.length == COOKIE_SUFFIX_LENGTH && suffix.data[0] == '-' ? COOKIE_OF_OTHER_POOL
                                                                          : COOKIE_NONE;
}

/* Fills in the token and the backend. False if the value is not one of this pool's. */
static bool read_value(const struct pool *pool, struct slice value, struct sticky_cookie *cookie)
{
    bool is_quoted =
        value.length >= 2 && value.data[0] == '"' && value.data[value.length - 1] == '"';
    cookie->token = is_quoted ? (struct slice){value.data + 1, value.length - 2} : value;
    if (!pool->config->sticky.cookie)
        return cookie->kind >= COOKIE_FOR_HTTP && slice_is(cookie->token, POOL_ONLY_TOKEN);
    cookie->backend = table_get(&pool->by_token, cookie->token);
    return cookie->backend != NULL;
}

/* A cookie whose backend can serve beats any whose backend cannot. */
static unsigned rank_of(const struct sticky_cookie *cookie)
{
    return cookie->kind +
           (cookie->backend && backend_keeps_users(cookie->backend) ? COOKIE_OWN : 0);
}

/* Of two cookies with one name, the last wins. A browser sends a cookie that was set for a longer
 * path, or set earlier for the whole domain, before the one that evenkeel last set. */
struct sticky_cookie cookie_find(const struct pool *pool, const struct sticky_config *sticky,
                                 const struct http_head *request, enum cookie_name min_kind)
{
    struct sticky_cookie best = {.token = SLICE("")};
    unsigned position = 0;
    ARRAY_EACH (field, request->fields) {
        for (struct slice rest = field->value; field->kind == FIELD_COOKIE && rest.length > 0;) {
            struct slice value = slice_split(&rest, ';');
            struct slice name = slice_trim(slice_split(&value, '='));
            struct sticky_cookie cookie = {kind_of(pool, sticky->cookie, name), name,
                                           .position = position++};
            if (cookie.kind >= min_kind && read_value(pool, slice_trim(value), &cookie) &&
                rank_of(&cookie) >= rank_of(&best))
                best = cookie;
        }
    }
    return best;
}
