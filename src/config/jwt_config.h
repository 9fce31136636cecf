/* The settings of an `auth` entry of type jwt. Any thread may read them. */
#pragma once

#include "base/slice_list.h"
#include "config/url_config.h"

struct jwt_key_file {
    const char *path;     /* NULL when not set */
    struct key_set *keys; /* as the file was at load; NULL unless it was read */
};

/* A claim that a token must have, with each of these values. */
struct claim_requirement {
    const char *name;
    ARRAY_OF(const char *) values;
};

typedef ARRAY_OF(struct claim_requirement) claim_requirement_list;

struct jwt_config {
    struct url_config jwks;
    struct pem_file ca;
    nanos refresh;
    struct jwt_key_file key;
    string_list issuer;   /* a token needs one of these; empty for any */
    string_list audience; /* likewise; if it is empty, a token must have no audience */
    claim_requirement_list require;
    nanos leeway;
    const char *user_claim;
    const char *cookie; /* or NULL */
};
