/* Checks the settings of a pool's active and passive health checks. */
#include <stdio.h>

#include "config/verify/database_check.h"
#include "config/verify/verify.h"

static void verify_http_keys(struct reader *reader, const struct health_config *health)
{
    static const char *const for_http[] = {"host",   "headers",  "path", "status",
                                           "expect", "protocol", "load"};
    size_t shared_with_grpc = health->type == HEALTH_GRPC ? 2 : 0;
    bool is_load_in_body = health->load.kind == LOAD_BODY || health->load.kind == LOAD_JSON;
    for (size_t i = shared_with_grpc;
         i < LENGTH_OF(for_http) - !is_load_in_body && health->type != HEALTH_HTTP; i++) {
        if (is_key_set(&health->section, for_http[i]))
            report_error(reader->problems, position_of(&health->section, for_http[i]),
                         "%s belongs to HTTP checks, and this is not one; add 'type: http'",
                         for_http[i]);
    }
    if (health->service && health->type != HEALTH_GRPC)
        report_error(reader->problems, position_of(&health->section, "service"),
                     "service belongs to gRPC checks, and this is not one; add 'type: grpc'");
    if (health->status.count == 0)
        report_error(reader->problems, position_of(&health->section, "status"),
                     "status is empty, so no check could pass; list one, or remove it for 2xx");
    if (is_key_set(&health->section, "expect") && health->expect.length == 0)
        report_error(reader->problems, position_of(&health->section, "expect"),
                     "expect is empty, so any body would pass; give it some text, or remove it");
}

static void verify_step(struct reader *reader, const struct health_config *health,
                        const struct check_step *step)
{
    const struct section *section = &step->section;
    if ((is_key_set(section, "send") && is_key_set(section, "send_hex")) ||
        (is_key_set(section, "expect") && is_key_set(section, "expect_hex")))
        report_error(reader->problems, section->node->position,
                     "a step has the same thing as text and in hexadecimal; keep one");
    else if (health->type == HEALTH_AGENT && step->expect.length > 0)
        report_error(reader->problems, section->node->position,
                     "an agent's answer is read for its words; keep only 'send'");
}

static void verify_steps(struct reader *reader, struct health_config *health)
{
    bool expects_any = false;
    ARRAY_EACH (step, health->steps) {
        char number[24];
        snprintf(number, sizeof number, "%zu", (size_t)(step - health->steps.items) + 1);
        step->section.name = arena_copy(reader->arena, slice_of(number));
        verify_step(reader, health, step);
        expects_any |= step->expect.length > 0;
    }
    if (health->type == HEALTH_EXCHANGE && !expects_any && !reader->problems->has_error)
        report_error(reader->problems, position_of(&health->section, "steps"),
                     "an exchange needs a step that expects something, as in steps: [{send: "
                     "\"PING\\r\\n\", expect: +PONG}]");
    else if (health->steps.count > 0 && health->type != HEALTH_EXCHANGE &&
             health->type != HEALTH_AGENT)
        report_error(reader->problems, position_of(&health->section, "steps"),
                     "steps belong to another kind of check; set 'type: exchange'");
}

static void verify_check_port(struct reader *reader, const struct pool_config *pool,
                              const struct backend_config *backend)
{
    if (backend->health_port != 0 && !pool->health.section.is_present)
        report_error(reader->problems, position_of(&backend->section, "health_port"),
                     "health_port needs a check to use it; add 'health: {type: tcp}' to the pool");
    else if (backend->health_port != 0 && address_is_unix(&backend->address.address))
        report_error(reader->problems, position_of(&backend->section, "health_port"),
                     "a Unix socket has no ports; remove health_port");
    else if (pool->health.port != 0 && address_is_unix(&backend->address.address))
        report_warning(reader->problems, backend->address.node->position,
                       "a Unix socket has no ports, so this backend is checked on its socket and "
                       "not on health.port; give it a pool of its own if that will not do");
}

static void verify_backoff(struct reader *reader, const struct passive_config *passive)
{
    if (passive->backoff > passive->max_backoff)
        report_warning(reader->problems, position_of(&passive->section, "backoff"),
                       "backoff is cut down to max_backoff, which is %s; raise that too",
                       duration_format(passive->max_backoff).string);
}

void verify_health(struct reader *reader, struct pool_config *pool)
{
    const struct node *type = node_get(pool->health.section.node, "type");
    if (!type || pool->health.type != HEALTH_TCP || strcmp(type->text, "tcp") == 0) {
        verify_http_keys(reader, &pool->health);
        verify_steps(reader, &pool->health);
        verify_database_check(reader, pool);
    }
    if (pool->health.type == HEALTH_HTTP && !is_key_set(&pool->health.section, "protocol"))
        pool->health.protocol = pool->protocol;
    verify_backoff(reader, &pool->passive_health);
    ARRAY_EACH (backend, pool->backends)
        verify_check_port(reader, pool, backend);
}
