/* Loads a file in stages: parses the YAML into a tree, reads the settings from the tree, and checks
 * the rules between settings. */
#include "config/config.h"

#include <stdlib.h>

#include "config/values/values.h"
#include "config/verify/verify.h"
#include "config/yaml/document.h"

static struct config *read_config(struct document *document, const struct config_hooks *hooks,
                                  struct text *messages)
{
    struct config *config = calloc(1, sizeof *config);
    if (config) {
        config->refs = 1;
        struct reader reader = {&config->arena, &document->problems,
                                hooks ? CONFIG_TO_SERVE : CONFIG_TO_INSPECT,
                                .expanded = &config->expanded, .hooks = hooks};
        read_section(&reader, &config_section, document->tree.root, config);
        if (!config->arena.failed)
            verify_config(&reader, config);
    }
    if (!config || config->arena.failed)
        report_file_error(messages, document->source.path, "out of memory");
    else if (!document->problems.has_error)
        return config;
    config_release(config);
    return NULL;
}

static struct config *load(const char *path, const struct config_hooks *hooks, bool is_redacted,
                           struct text *messages)
{
    struct document document = {.problems.is_redacted = is_redacted};
    struct config *config =
        document_open(&document, path, messages) ? read_config(&document, hooks, messages) : NULL;
    if (config) {
        config->variables = document.problems.variables;
        document.problems.variables = (struct variables){0};
    }
    document_close(&document, messages);
    return config;
}

struct config *config_load(const char *path, const struct config_hooks *hooks,
                           struct text *messages)
{
    return load(path, hooks, false, messages);
}

struct config *config_load_redacted(const char *path, const struct config_hooks *hooks,
                                    struct text *messages)
{
    return load(path, hooks, true, messages);
}

const char *const admin_state_names[] = {"on", "drain", "disable"};

bool config_uses_redis(const struct config *config)
{
    ARRAY_EACH (limit, config->limits) {
        if (limit->shared)
            return true;
    }
    return false;
}

bool status_is_listed(const status_list *list, unsigned status)
{
    ARRAY_EACH (range, *list) {
        if (status >= range->first && status <= range->last)
            return true;
    }
    return false;
}

void config_release(struct config *config)
{
    if (!config || --config->refs > 0)
        return;
    variables_free(&config->variables);
    table_free(&config->expanded);
    arena_free(&config->arena);
    free(config);
}

bool config_find_admin_socket(const char *path, struct text *socket, struct text *messages)
{
    /* A supervisor's `evenkeel reload -c FILE` prints these messages to its log. */
    struct document document = {.problems.is_redacted = true};
    bool is_whole = document_open(&document, path, messages);
    const struct node *written = node_get(node_get(document.tree.root, "admin"), "socket");
    bool is_set = written && written->kind == NODE_TEXT;
    bool is_invalid = written && written->kind == NODE_INVALID;
    if (is_set)
        add_path_from(socket, written, written->text);
    document_close(&document, messages);
    return is_set || (is_whole && !is_invalid);
}
