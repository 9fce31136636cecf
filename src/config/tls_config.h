/* The TLS settings for clients and backends, as loaded by schema/tls.c. Any thread may read
 * them. */
#pragma once

#include "config/common.h"
#include "io/tls/client_trust.h"
#include "io/tls/context.h"

struct pem_file {
    const char *path;     /* NULL when not set */
    struct slice content; /* `data` is NULL unless the file was read */
    const struct node *node;
    uint64_t stamp;       /* from file_stamp, just before it was read */
    bool is_search;       /* `path` is a folder or a glob */
    size_t folder_length; /* of the start of a glob's `path` that is not a pattern */
};

struct certificate_config {
    struct section section;
    struct pem_file cert;
    struct pem_file key;
    /* The rest is set only with CONFIG_TO_SERVE. */
    struct credential *credential;
    time_t expires_at;
    bool is_valid;    /* by its dates, when it was loaded */
    bool is_replaced; /* other certificates serve all of its names */
    size_t item;      /* the item of `certificates`, as written, that it comes from */
};

struct listener_tls {
    struct section section;
    /* Once loaded, this has the certificates of each folder or glob in its place. */
    ARRAY_OF(struct certificate_config) certificates;
    ARRAY_OF(struct certificate_config) written; /* `certificates` before that */
    ARRAY_OF(const char *) acme;                 /* sorted, with no repeats */
    const char *acme_id; /* those names between commas; NULL if there are none */
    enum {
        TLS_1_2,
        TLS_1_3
    } min_version;
    const char *ciphers;
    ARRAY_OF(const char *) alpn;
    struct pem_file client_ca;
    enum {
        CLIENT_AUTH_REQUIRED,
        CLIENT_AUTH_OPTIONAL
    } client_auth;
    struct pem_file client_crl;
    bool session_tickets;
    struct client_trust trust;       /* client_ca and client_crl, as they were loaded */
    uint64_t policy;                 /* a hash of client_ca and client_auth; 0 without TLS */
    const struct tls_server *server; /* NULL without TLS */
};

struct backend_tls {
    struct section section;
    bool enabled;
    bool verify;
    struct pem_file ca;
    const char *server_name;
    struct certificate_config own;
    const struct tls_client *client; /* NULL without TLS */
};
