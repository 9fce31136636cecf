/* A pool's `fastcgi` section, as loaded by schema/pool.c. Any thread may read it. */
#pragma once

#include "config/files_config.h"
#include "route/template.h"

struct fastcgi_param {
    struct slice name;
    struct slice value;              /* empty: the variable is not sent */
    const struct template *template; /* NULL if `value` is literal */
};

typedef ARRAY_OF(struct fastcgi_param) fastcgi_param_list;

/* No path here ends in a slash, so the root of a file system or of the site is empty. */
struct fastcgi_config {
    struct section section;
    struct slice root;
    struct slice script;       /* such as "/index.php"; empty if there is none */
    struct slice index;        /* such as "index.php" */
    file_name_list extensions; /* each with its dot */
    file_name_list folders;    /* such as "/wp-admin" */
    bool path_info;
    fastcgi_param_list params;
};
