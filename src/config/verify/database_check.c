#include "config/verify/database_check.h"

#include <errno.h>

#include "config/values/values.h"
#include "config/verify/verify.h"
#include "io/subprocess.h"

#define TYPE(name) (1U << HEALTH_##name)
#define SQL_TYPES (TYPE(MYSQL) | TYPE(POSTGRES))

static void refuse_foreign_keys(struct reader *reader, const struct health_config *health)
{
    static const struct {
        const char *keys[5];
        unsigned types;
        const char *why;
    } groups[] = {
        {{"role"},
         SQL_TYPES | TYPE(REDIS),
         "belongs to mysql, postgres and redis checks; set one of those types, or remove it"},
        {{"user", "password"},
         SQL_TYPES | TYPE(REDIS) | TYPE(SENTINEL),
         "belongs to mysql, postgres, redis and sentinel checks; set one of those types, or remove "
         "it"},
        {{"database"},
         SQL_TYPES,
         "belongs to mysql and postgres checks; set one of those types, or remove it"},
        {{"sentinels", "master_name", "quorum", "sentinel_user", "sentinel_password"},
         TYPE(SENTINEL),
         "belongs to sentinel checks, and this is not one; set 'type: sentinel'"},
        {{"command", "env"},
         TYPE(COMMAND),
         "belongs to command checks, and this is not one; set 'type: command'"},
        {{"tls", "send_proxy_protocol"},
         ~TYPE(COMMAND),
         "has no effect, since a command makes its own connections; remove it"},
    };
    for (size_t i = 0; i < LENGTH_OF(groups); i++) {
        for (size_t j = 0; j < LENGTH_OF(groups[i].keys) && groups[i].keys[j]; j++) {
            if (!(groups[i].types & 1U << health->type))
                refuse_if_set(reader, &health->section, groups[i].keys[j], groups[i].why);
        }
    }
}

static bool is_tls_on(const struct backend_tls *tls)
{
    return tls->section.is_present && tls->enabled;
}

static void verify_sql_check(struct reader *reader, struct pool_config *pool)
{
    struct health_config *health = &pool->health;
    /* If the pool's traffic has TLS from its first byte, then that is what the port speaks. */
    health->uses_starttls = is_tls_on(&health->tls) && !is_tls_on(&pool->tls);
    if (health->login.user)
        return;
    struct position position = position_of(&health->section, "type");
    if (health->role != ROLE_ANY || health->login.password || health->database)
        report_error(reader->problems, position,
                     "role, password and database need a user to sign in as; add 'user'");
    else if (health->type == HEALTH_MYSQL)
        report_warning(reader->problems, position,
                       "with no user, the server counts and logs each check as a refused login; "
                       "create a user with no privileges, and add 'user' and 'password'");
}

static bool is_same_sentinel(const struct address_config *a, const struct address_config *b)
{
    if (a->host && b->host)
        return strcasecmp(a->host, b->host) == 0 && a->port == b->port;
    return !a->host && !b->host && address_equal(&a->address, &b->address);
}

static void verify_sentinel(struct reader *reader, const struct health_config *health,
                            const struct address_config *sentinel)
{
    if (address_config_is_service(sentinel))
        report_error(reader->problems, sentinel->node->position,
                     "a quorum needs a fixed number of sentinels; list each as host:port");
    for (const struct address_config *other = health->sentinels.items; other < sentinel; other++) {
        if (other->text && is_same_sentinel(other, sentinel)) {
            report_error(reader->problems, sentinel->node->position,
                         "this sentinel is listed twice, and has only one vote; remove one");
            return;
        }
    }
}

static void verify_sentinel_check(struct reader *reader, struct pool_config *pool)
{
    struct health_config *health = &pool->health;
    const struct section *section = &health->section;
    size_t count = health->sentinels.count;
    if (!is_key_set(section, "master_name"))
        report_error(reader->problems, position_of(section, "type"),
                     "a sentinel check needs the name from 'sentinel monitor'; add it, as in "
                     "'master_name: mymaster'");
    if (count == 0 || count > MAX_SENTINELS) {
        report_error(reader->problems, position_of(section, "sentinels"),
                     "a sentinel check asks 1 to %d sentinels; list them, as in 'sentinels: "
                     "[10.0.0.1:26379, 10.0.0.2:26379, 10.0.0.3:26379]'",
                     MAX_SENTINELS);
        return;
    }
    if (health->quorum > count)
        report_error(reader->problems, position_of(section, "quorum"),
                     "quorum is more than the %zu listed, so no check could pass; lower it", count);
    if (health->quorum == 0)
        health->quorum = count / 2 + 1;
    health->role = ROLE_PRIMARY;
    ARRAY_EACH (sentinel, health->sentinels) {
        if (sentinel->text)
            verify_sentinel(reader, health, sentinel);
    }
    ARRAY_EACH (backend, pool->backends) {
        if (address_is_unix(&backend->address.address))
            report_error(reader->problems, backend->address.node->position,
                         "sentinels name a master by host and port, never by a Unix socket; write "
                         "the address that they give");
    }
}

static void verify_command_check(struct reader *reader, struct health_config *health)
{
    const struct node *node = node_get(health->section.node, "command");
    if (health->command.count == 0) {
        report_error(reader->problems, position_of(&health->section, "command"),
                     "a command check needs a program; add it, as in 'command: "
                     "[/usr/local/bin/check, --quick]'");
        return;
    }
    const char **program = &health->command.items[0];
    if (!*program)
        return;
    node = node->kind == NODE_LIST ? node->children.items[0].value : node;
    if (strchr(*program, '/'))
        *program = resolve_path(reader, node);
    char path[PATH_MAX];
    if (reader->purpose != CONFIG_TO_SERVE || reader->arena->failed ||
        subprocess_find_program(*program, path))
        return;
    report_error(reader->problems, node->position, "cannot run this program (%s); %s",
                 strerror(errno),
                 strchr(node->text, ' ')
                     ? "no shell splits the text, so write a list: [program, argument, ...]"
                     : "give the path of an executable file");
}

void verify_database_check(struct reader *reader, struct pool_config *pool)
{
    struct health_config *health = &pool->health;
    refuse_foreign_keys(reader, health);
    if (health->role == ROLE_MASTER)
        health->role = ROLE_PRIMARY;
    if (health->type == HEALTH_MYSQL || health->type == HEALTH_POSTGRES)
        verify_sql_check(reader, pool);
    else if (health->type == HEALTH_SENTINEL)
        verify_sentinel_check(reader, pool);
    else if (health->type == HEALTH_COMMAND)
        verify_command_check(reader, health);
}
