/* The settings of an `auth` entry of type basic. Any thread may read them. */
#pragma once

#include "auth/basic/htpasswd/users_file.h"
#include "config/common.h"

struct htpasswd_config {
    const char *path;
    struct users_file file; /* as it was at load; with no users unless it is loaded to serve */
};

struct basic_config {
    struct htpasswd_config htpasswd;
    const char *realm;      /* NULL for the entry's name */
    struct slice challenge; /* the value of WWW-Authenticate */
};
