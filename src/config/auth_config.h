/* The entries under `auth`, as loaded by schema/auth.c, and a listener's or a route's choice among
 * them. Any thread may read them. */
#pragma once

#include "base/units.h"
#include "config/basic_config.h"
#include "config/jwt_config.h"
#include "route/template.h"

enum auth_type {
    AUTH_BASIC,
    AUTH_FORWARD,
    AUTH_JWT,
};

struct forward_auth_config {
    struct reference pool;
    const char *path;
    slice_list copy_headers;
    slice_list user_header;         /* the first that the service sends names the user */
    const struct template *sign_in; /* or NULL */
    nanos timeout;
};

struct auth_config {
    struct section section;
    enum auth_type type;
    bool passes_authorization; /* the backend gets the client's Authorization header */
    struct basic_config basic;
    struct forward_auth_config forward;
    struct jwt_config jwt;
};

/* The value of a listener's or a route's `auth`. */
struct auth_choice {
    enum {
        AUTH_NONE,
        AUTH_API_KEY,
        AUTH_INHERIT,
        AUTH_NAMED,
    } kind;
    struct reference entry; /* for AUTH_NAMED */
};
