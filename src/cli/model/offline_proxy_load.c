/* Reads the files that an offline proxy needs: the configuration, and tables of short links. */
#include <errno.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include "cli/model/offline_proxy_state.h"
#include "config/values/values.h"
#include "http/escape.h"
#include "io/tls/setup/setup.h"

/* The daemon's own check would lock the file for a moment. */
static bool accept_links_file(const char *path UNUSED, struct text *fault UNUSED)
{
    return true;
}

static void add_networks(network_set *all, const network_set *more)
{
    for (size_t i = 0; more->items && i < more->count; i++)
        all->items[all->count++] = more->items[i];
}

/* Loading to inspect has left out the networks that are listed in files. */
static void read_network_files(struct reader *reader, struct network_list *list)
{
    if (list->files.count == 0)
        return;
    size_t count = list->listed.count;
    ARRAY_EACH (file, list->files) {
        struct node path = {NODE_TEXT, .position.source = reader->problems->source,
                            .text = file->path};
        if (!file->networks.items) /* several routes may share the list */
            network_file_type.read(reader, NULL, &path, file);
        count += file->networks.count;
    }
    if (!ARENA_ARRAY(reader->arena, list->all, count))
        return;
    add_networks(&list->all, &list->listed);
    ARRAY_EACH (file, list->files)
        add_networks(&list->all, &file->networks);
    networks_normalise(&list->all);
}

static bool read_access_files(struct config *config, const char *path, struct text *messages)
{
    struct problems problems = {.source = &(struct source){.path = ""}};
    struct reader reader = {&config->arena, &problems, CONFIG_TO_SERVE, .hooks = NULL};
    ARRAY_EACH (listener, config->listeners) {
        for (size_t i = 0; i <= listener->routes.count; i++) {
            struct access *access =
                i == 0 ? &listener->access : &listener->routes.items[i - 1].access;
            read_network_files(&reader, &access->allow);
            read_network_files(&reader, &access->deny);
        }
    }
    for (size_t i = 0; i < problems.count; i++) {
        text_add_printable(messages, slice_of(path));
        text_add_string(messages, ": ");
        text_add_printable(messages, text_slice(&problems.items[i].message));
        text_add_string(messages, "\n");
        text_free(&problems.items[i].message);
    }
    if (config->arena.failed)
        text_add_string(messages, "out of memory\n");
    return !problems.has_error && !config->arena.failed;
}

/* The lines that quote the file start with a space. */
static struct slice first_error(struct slice messages)
{
    while (messages.length > 0) {
        struct slice line = slice_split(&messages, '\n');
        if (!slice_starts_with(line, " ") &&
            !memmem(line.data, line.length, ": warning: ", strlen(": warning: ")))
            return line;
    }
    return messages;
}

struct config *offline_proxy_load(const char *path, struct text *messages, struct text *unread)
{
    static const struct config_hooks hooks = {tls_set_up_server, tls_set_up_client,
                                              accept_links_file};
    struct text to_serve = {0};
    struct config *config = config_load(path, &hooks, &to_serve);
    if (config) {
        text_add(messages, text_slice(&to_serve));
    } else {
        text_add(unread, first_error(text_slice(&to_serve)));
        config = config_load(path, NULL, messages);
        if (config && !read_access_files(config, path, messages)) {
            config_release(config);
            config = NULL;
        }
    }
    text_free(&to_serve);
    return config;
}

/* SQLite takes no lock on an immutable file, and makes no journal for it. The columns of the first
 * version of the format are in every later one. */
void offline_proxy_load_links(struct offline_proxy *proxy, struct link_table *table)
{
    struct slice path = slice_of(table->record.name);
    struct stat file;
    if (table_get(&proxy->loaded_links, path))
        return;
    proxy->arena.failed |= !table_put(&proxy->loaded_links, path, table);
    if (proxy->arena.failed || (stat(path.data, &file) == 0 ? file.st_size == 0 : errno == ENOENT))
        return;

    struct slice uri = ARENA_JOIN(&proxy->arena, SLICE("file:"),
                                  escape_url(path, "/", &proxy->arena), SLICE("?immutable=1"));
    struct link_store store = {.path = path.data};
    if (sqlite3_open_v2(uri.data, &store.database, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL) ==
        SQLITE_OK)
        link_store_load(&store, &table->contents, &proxy->warning);
    else
        text_printf(&proxy->warning, "cannot read the links in %s: %s\n", path.data,
                    sqlite3_errmsg(store.database));
    sqlite3_close(store.database);
}
