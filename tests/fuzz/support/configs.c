#include "configs.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "config/yaml/document.h"
#include "fuzz.h"

/* Escapes, aliases and UTF-16 can all spell the key, so only the parser can tell. */
static bool has_include(const char *path)
{
    struct document document = {0};
    struct text ignored = {0};
    bool has_it =
        source_read(&document.source, path, &ignored) &&
        node_get(tree_parse(&document.tree, &document.source, &document.problems), "include");
    document_close(&document, &ignored);
    text_free(&ignored);
    return has_it;
}

struct config *config_from(struct slice yaml, struct text *messages)
{
    int fd = memfd_create("configuration", 0);
    HOLDS(fd >= 0 && file_write_to(fd, yaml));
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct config *config = NULL;
    if (has_include(path))
        text_add_string(messages, "it includes other files\n");
    else
        config = config_load(path, NULL, messages);
    close(fd);
    return config;
}
