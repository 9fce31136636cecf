/* Finds the certificates in a folder or a glob, and the key of each. Files are told apart by what
 * they hold, so any tool's layout works. For the thread that loads the configuration. */
#pragma once

#include "config/setting.h"

/* Appends a struct certificate_config to `found` for each certificate, with its credential loaded.
 * They are in the order of their names, a folder's files before its subfolders. Reports an error if
 * there is none. */
void search_certificates(struct reader *reader, const struct pem_file *place, struct text *found);
