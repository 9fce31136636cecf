/* `evenkeel check`: loads a configuration file as the daemon would and looks up its DNS names,
 * without binding any address. */
#include <stdio.h>

#include "cli/command.h"
#include "upstream/discovery/discovery.h"

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static void warn_of_unresolved(const struct pool_config *pool, const struct discovery *discovery)
{
    ARRAY_EACH (backend, pool->backends) {
        const struct dns_name *name =
            backend->address.host ? discovery_find(discovery, backend->address.host) : NULL;
        if (name && name->records.count == 0 && !name->is_ambiguous)
            print_error(
                "warning: pool '%s': cannot resolve %s now (%s); it gets no traffic until it "
                "does",
                pool->section.name, name->text, name->error[0] ? name->error : "no answer");
    }
    ARRAY_EACH (sentinel, pool->health.sentinels) {
        const struct dns_name *name =
            sentinel->host ? discovery_find(discovery, sentinel->host) : NULL;
        if (name && name->records.count == 0)
            print_error("warning: pool '%s': cannot resolve the sentinel %s now (%s); it has no "
                        "vote until it does",
                        pool->section.name, name->text, discovery_error(name));
    }
}

static void warn_of_unresolved_service(const char *section, const char *host,
                                       const struct discovery *discovery)
{
    const struct dns_name *name = host ? discovery_find(discovery, host) : NULL;
    if (name && name->records.count == 0)
        print_error("warning: %s: cannot resolve %s now (%s); it is down until it does", section,
                    host, discovery_error(name));
}

static bool check_names(const struct config *config)
{
    struct discovery discovery;
    struct text errors = {0};
    discovery_init(&discovery);
    bool ok = discovery_configure(&discovery, config) || print_error("cannot set up the resolver");
    discovery_settle(&discovery);
    ok &= discovery_check_pickers(&discovery, config, &errors);
    for (struct slice rest = text_slice(&errors); rest.length > 0;) {
        struct slice line = slice_split(&rest, '\n');
        print_error("%.*s", SLICE_ARGS(line));
    }
    ARRAY_EACH (pool, config->pools)
        warn_of_unresolved(pool, &discovery);
    warn_of_unresolved_service("redis", config->redis.address.host, &discovery);
    warn_of_unresolved_service("tracing", config->tracing.otlp.address.host, &discovery);
    text_free(&errors);
    discovery_finish(&discovery);
    return ok;
}

static enum exit_status check(const struct invocation *invocation)
{
    const char *path = flag_value(invocation, "config");
    struct config *config = load_and_report(path, CONFIG_TO_SERVE);
    if (config)
        config->url_pools = NULL; /* only the daemon looks up an authority or a key server */
    if (!config || !check_names(config)) {
        config_release(config);
        return EXIT_FAILED;
    }
    size_t backends = 0;
    ARRAY_EACH (pool, config->pools)
        backends += pool->backends.count;
    printf("%s is valid: %zu listener%s, %zu pool%s, %zu backend%s\n", path,
           config->listeners.count, plural(config->listeners.count), config->pools.count,
           plural(config->pools.count), backends, plural(backends));
    config_release(config);
    return EXIT_DONE;
}

const struct command check_command = {
    .name = "check",
    .synopsis = "-c FILE",
    .summary = "Validate a configuration file, binding nothing",
    .flags = (const struct flag[]){CONFIG_FLAG, {0}},
    .needs_config = true,
    .run = check,
};
