/* The `backend` commands. Each override builds a new generation from the current configuration. */
#include "base/log.h"
#include "daemon/admin/commands.h"
#include "daemon/reload.h"
#include "upstream/discovery/backend_list.h"

static const struct pool *find_pool(const struct daemon *daemon, const char *name, struct text *out)
{
    struct suggestion suggestion = {.typed = name};
    ARRAY_EACH (pool, daemon->runtime.current->pools) {
        if (strcmp(pool->config->section.name, name) == 0)
            return pool;
        suggestion_offer(&suggestion, pool->config->section.name);
    }
    admin_report_unknown("pool", &suggestion, out);
    return NULL;
}

static const struct override *override_for(const struct daemon *daemon, const struct words *words)
{
    return overrides_find(&daemon->runtime.overrides, words->items[0], words->items[1]);
}

static bool has_name(const struct endpoint *endpoint, const char *name)
{
    return backend_name_matches(name, endpoint->backend->record.name, &endpoint->address);
}

/* Whether `name` is the SRV entry that produced this backend, which is itself named after its
 * target. */
static bool is_from_srv_name(const struct backend_config *backend, const char *name)
{
    return strcmp(backend->declared_name, name) == 0 &&
           !backend_name_matches(name, backend->section.name, &backend->address.address);
}

/* Sums the work in flight on the named backend, including addresses that DNS has dropped. A dropped
 * target does not record its SRV name, so every SRV name counts all of them. Returns false if the
 * pool has no such name. */
static bool sum_active(const struct pool *pool, const char *name, unsigned *active)
{
    bool is_service = false;
    bool is_found = false;
    *active = 0;
    pool_state_sum_active(pool->state);
    ARRAY_EACH (backend, pool->backends) {
        if (is_from_srv_name(backend->config, name)) {
            is_service = true;
            *active += backend->endpoint->backend->active;
        }
    }
    LIST_EACH (node, &pool->state->endpoints.records) {
        const struct endpoint *endpoint = RECORD_AT(node, struct endpoint);
        bool is_dropped = endpoint->backend->listed_in != pool->state->listed_in;
        if (has_name(endpoint, name) || (is_service && is_dropped)) {
            is_found = true;
            *active += endpoint->active;
        }
    }
    return is_found || is_service;
}

static bool count_in_flight(const struct daemon *daemon, const struct words *words,
                            unsigned *active, struct text *out)
{
    const struct pool *pool = find_pool(daemon, words->items[0], out);
    if (!pool)
        return false;
    if (sum_active(pool, words->items[1], active) || override_for(daemon, words)->backend)
        return true;
    struct suggestion suggestion = {.typed = words->items[1]};
    ARRAY_EACH (backend, pool->backends)
        suggestion_offer(&suggestion, backend->config->section.name);
    admin_report_unknown("backend", &suggestion, out);
    return false;
}

/* Returns an override that keeps a backend of that name further out of service than `admin_state`,
 * or NULL. */
static const struct override *stricter_override(const struct daemon *daemon,
                                                const struct pool *pool, const char *name,
                                                enum admin_state admin_state)
{
    ARRAY_EACH (backend, pool->backends) {
        if (!has_name(backend->endpoint, name) && !is_from_srv_name(backend->config, name))
            continue;
        const struct override *found[OVERRIDES_PER_BACKEND];
        backend_find_overrides(&daemon->runtime.overrides, pool->config->section.name,
                               backend->config, found);
        for (size_t i = 0; i < OVERRIDES_PER_BACKEND; i++) {
            if (found[i]->admin_state > admin_state)
                return found[i];
        }
    }
    return NULL;
}

static void add_caveats(const struct daemon *daemon, const struct words *words,
                        enum admin_state admin_state, struct text *out)
{
    const struct pool *pool = find_pool(daemon, words->items[0], out);
    const struct override *other =
        pool ? stricter_override(daemon, pool, words->items[1], admin_state) : NULL;
    if (other)
        text_printf(out, "the override of %s still holds; enable that too\n", other->backend);
    if (daemon->runtime.current->config->state_file && daemon->state_file.is_failing)
        text_add_string(out,
                        "this is not saved, since the state file cannot be written; see the log\n");
}

/* While an older process runs, the reply does not start with a number, so no script reads it as
 * 0. */
static void add_in_flight(struct daemon *daemon, unsigned active, const char *unit,
                          struct text *out)
{
    size_t older = older_processes_count(&daemon->older);
    if (older == 0) {
        text_printf(out, "%u%s\n", active, unit);
        return;
    }
    text_printf(out, "unknown%s: %u here, and the older process%s", unit, active,
                older == 1 ? "" : "es");
    ARRAY_EACH (process, daemon->older)
        text_printf(out, "%s %d", process > daemon->older.items ? "," : "", process->pid);
    text_add_string(out, " may have more\n");
}

bool show_in_flight(void *daemon, const struct words *words, struct text *out)
{
    unsigned active;
    if (!count_in_flight(daemon, words, &active, out))
        return false;
    add_in_flight(daemon, active, "", out);
    return true;
}

static bool apply_override(struct daemon *daemon, const struct words *words,
                           enum admin_state admin_state, int weight, struct text *out)
{
    const char *pool = words->items[0];
    const char *name = words->items[1];
    struct overrides *overrides = &daemon->runtime.overrides;
    struct override old = *overrides_find(overrides, pool, name);
    unsigned active;
    if (!count_in_flight(daemon, words, &active, out))
        return false;
    if (!overrides_set(overrides, pool, name, admin_state, weight) ||
        !daemon_rebuild(daemon, out)) {
        overrides_set(overrides, pool, name, old.admin_state, old.weight);
        return false;
    }
    daemon_save_state(daemon);
    text_printf(out, "backend %s/%s is set to %s, with ", pool, name,
                admin_state == ADMIN_STATE_ENABLED    ? "serve"
                : admin_state == ADMIN_STATE_DRAINING ? "drain"
                                                      : "be disabled");
    if (weight == WEIGHT_AS_IN_FILE)
        text_add_string(out, "the file's weight");
    else
        text_printf(out, "weight %d", weight);
    text_add_string(out, "; ");
    add_in_flight(daemon, active, " in flight", out);
    add_caveats(daemon, words, admin_state, out);
    log_report(LOG_INFO, ABOUT(EVENT_BACKEND, pool, name), out, slice_of(""));
    return true;
}

bool drain_backend(void *daemon, const struct words *words, struct text *out)
{
    return apply_override(daemon, words, ADMIN_STATE_DRAINING, override_for(daemon, words)->weight,
                          out);
}

bool disable_backend(void *daemon, const struct words *words, struct text *out)
{
    return apply_override(daemon, words, ADMIN_STATE_DISABLED, override_for(daemon, words)->weight,
                          out);
}

bool enable_backend(void *daemon, const struct words *words, struct text *out)
{
    return apply_override(daemon, words, ADMIN_STATE_ENABLED, override_for(daemon, words)->weight,
                          out);
}

bool set_backend_weight(void *daemon, const struct words *words, struct text *out)
{
    uint64_t weight = 0;
    bool is_reset = strcmp(words->items[2], "reset") == 0;
    if (is_reset || (slice_to_number(slice_of(words->items[2]), &weight) && weight <= MAX_WEIGHT))
        return apply_override(daemon, words, override_for(daemon, words)->admin_state,
                              is_reset ? WEIGHT_AS_IN_FILE : (int)weight, out);
    text_printf(out, "a weight is a number from 0 to %d, or 'reset' for the file's\n", MAX_WEIGHT);
    return false;
}
