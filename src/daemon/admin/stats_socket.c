#include "daemon/admin/stats_socket.h"

#include <errno.h>

#include "base/log.h"
#include "daemon/admin/default_path.h"
#include "daemon/admin/guard.h"

static bool name_matches(struct slice pattern, struct slice name)
{
    if (!slice_starts_with(pattern, "*"))
        return slice_equal_any_case(name, pattern);
    struct slice suffix = slice_from(pattern, 1);
    return name.length > suffix.length &&
           slice_equal_any_case(slice_from(name, name.length - suffix.length), suffix);
}

/* On an address other than loopback, this machine's host names are unknown, so any name is served
 * unless admin.hosts lists some. */
static bool serves_name(void *context, struct slice name)
{
    const struct daemon *daemon = context;
    const slice_list *hosts = &daemon->runtime.current->config->admin.hosts;
    ARRAY_EACH (pattern, *hosts) {
        if (name_matches(*pattern, name))
            return true;
    }
    return hosts->count == 0 && !daemon->is_http_on_loopback;
}

static bool open_server(struct daemon *daemon, struct admin_server *server,
                        const struct address *address, mode_t mode)
{
    struct binding *inherited = inheritance_take(&daemon->inheritance, address);
    if (inherited)
        admin_server_adopt(server, inherited);
    return inherited || admin_server_open(server, address, mode);
}

static bool explain(const char *setting, const struct address *address, struct text *errors)
{
    int error = errno;
    text_printf(errors, "%s ", setting);
    binding_explain(address, error, errors);
    text_add_string(errors, "\n");
    return false;
}

static bool open_at_default(struct daemon *daemon, mode_t mode, struct text *errors)
{
    struct default_paths paths =
        default_paths_find(daemon->config_path, !daemon->inheritance.is_taking_over);
    /* After a change of user, the inherited sockets may be in a folder that is no longer the first
     * choice. */
    size_t chosen = 0;
    for (size_t i = 0; i < paths.count; i++)
        chosen = inheritance_overlaps(&daemon->inheritance, &paths.items[i].own) ? i : chosen;
    if (paths.count == 0) {
        text_add_string(errors, "no default folder for the stats socket is writable and private; "
                                "set admin.socket to a path\n");
        return false;
    }
    const struct address *shared = &paths.items[chosen].shared;
    const struct address *own = &paths.items[chosen].own;
    if (!open_server(daemon, &daemon->socket, own, mode))
        return explain("admin.socket", own, errors);
    if (open_server(daemon, &daemon->shared_socket, shared, mode))
        return true;
    if (errno != EADDRINUSE)
        return explain("admin.socket", shared, errors);
    log_warning("another daemon has %s; to reach this one, give commands its file with -c",
                shared->local.sun_path);
    return true;
}

static bool open_socket(struct daemon *daemon, const struct admin_config *config,
                        struct text *errors)
{
    if (!config->socket)
        return open_at_default(daemon, config->mode, errors);
    struct address address;
    address_from_path(&address, config->socket); /* loading checked the length */
    return open_server(daemon, &daemon->socket, &address, config->mode) ||
           explain("admin.socket", &address, errors);
}

bool stats_socket_open(struct daemon *daemon, const struct admin_api *api,
                       const struct admin_config *config, struct text *errors)
{
    daemon->http = (struct admin_server){.api = {.pages = api->pages, .context = daemon},
                                         .conns = &daemon->conns,
                                         .tasks = &daemon->tasks,
                                         .successor = &daemon->successor};
    daemon->socket = daemon->http;
    daemon->socket.api.commands = api->commands;
    daemon->shared_socket = daemon->socket;
    daemon->http.api.serves_name = serves_name;
    daemon->http.api.is_guarded = admin_is_guarded;
    daemon->is_http_on_loopback = address_is_loopback(&config->http.address);
    daemon->has_default_socket = !config->socket;
    daemon->admin_mode = config->mode;

    if (config->http.text &&
        !open_server(daemon, &daemon->http, &config->http.address, config->mode))
        return explain("admin.http", &config->http.address, errors);
    if (!open_socket(daemon, config, errors))
        return false;
    const struct binding *shared = daemon->shared_socket.binding;
    log_info("stats socket: %s",
             (shared ? shared : daemon->socket.binding)->address.local.sun_path);
    return true;
}

/* Recreates a default folder that was deleted. Fails if another user has created it meanwhile. */
static bool restore_default_folder(const struct daemon *daemon, const struct address *address)
{
    struct default_paths paths = default_paths_find(daemon->config_path, true);
    ARRAY_EACH (each, paths) {
        if (address_equal(address, &each->own) || address_equal(address, &each->shared))
            return true;
    }
    errno = EACCES;
    return false;
}

static void restore(struct daemon *daemon, struct admin_server *server, struct text *warnings)
{
    if (!server->binding)
        return;
    struct address address = server->binding->address;
    bool is_http = server == &daemon->http;
    bool is_at_default = daemon->has_default_socket && !is_http;
    if (!binding_is_unreachable(server->binding))
        binding_set_mode(server->binding, daemon->admin_mode, warnings);
    else if ((is_at_default && !restore_default_folder(daemon, &address)) ||
             !admin_server_rebind(server, daemon->admin_mode))
        explain(is_http ? "admin.http" : "admin.socket", &address, warnings);
}

void stats_socket_restore(struct daemon *daemon, struct text *warnings)
{
    size_t old_length = warnings->length;
    restore(daemon, &daemon->socket, warnings);
    restore(daemon, &daemon->shared_socket, warnings);
    restore(daemon, &daemon->http, warnings);
    variables_redact(&daemon->runtime.current->config->variables, warnings, old_length);
}

void stats_socket_close(struct daemon *daemon)
{
    admin_server_close(&daemon->socket);
    admin_server_close(&daemon->shared_socket);
    admin_server_close(&daemon->http);
}
