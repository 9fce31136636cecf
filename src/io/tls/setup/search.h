/* Finds the certificates in a folder or a glob, and the key of each. Files are told apart by what
 * they hold, so any tool's layout works. For the thread that loads the configuration. */
#pragma once

#include "config/setting.h"

/* Appends a struct certificate_config to `found` for each certificate, with its credential loaded.
 * They are in the order of their names, a folder's files before its subfolders. Reports an error if
 * there is none. */
void search_certificates(struct reader *reader, const struct pem_file *place, struct text *found);

struct search_visitor {
    /* Sees each file that may hold a certificate, and returns whether to read it. */
    bool (*on_listed)(const char *path, void *context);
    /* `certificate` is NULL if that file holds none for a server, or has a fault. */
    void (*on_read)(const struct certificate_config *certificate, void *context);
    void *context;
};

/* Repeats a search, and reads only the files that the visitor asks for. */
void search_again(struct reader *reader, const struct pem_file *place,
                  const struct search_visitor *visitor);
