/* The rows of schema/auth.c that belong to type jwt. */
#pragma once

#include "config/schema/schema.h"
#include "config/values/jwt.h"
#include "config/values/url.h"

/* clang-format off */
#define JWT_SETTINGS \
    SETTING_AT(jwks, jwt.jwks, .type = &secure_url_type, \
               .help = "The URL of the provider's public keys"), \
    SETTING_AT(ca, jwt.ca, .type = &pem_file_type, \
               .help = "A PEM file with the authorities to trust for jwks; by default, the system's"), \
    SETTING_AT(refresh, jwt.refresh, DURATION(SECOND), .default_text = "5m", \
               .help = "Time between fetches of jwks"), \
    SETTING_AT(key, jwt.key, .type = &key_file_type, \
               .help = "A file with public keys, as PEM, JWK or JWKS, or with a secret for HS256"), \
    SETTING_AT(issuer, jwt.issuer, LIST_OF(text_type), \
               .if_empty = "name the issuer, or remove this to accept any", \
               .help = "What a token's iss claim must be, or a list to choose from"), \
    SETTING_AT(audience, jwt.audience, LIST_OF(text_type), \
               .if_empty = "name the audience, or remove this if the tokens have no aud claim", \
               .help = "What a token's aud claim must hold, or a list to choose from"), \
    SETTING_AT(require, jwt.require, .type = &claim_requirements_type, \
               .if_empty = "name a claim and its value, or remove this", \
               .help = "Claims that a token must have, such as {scope: orders}"), \
    SETTING_AT(leeway, jwt.leeway, .type = &duration_type, .max = HOUR, .default_text = "5s", \
               .help = "How far the issuer's clock may be from this machine's"), \
    SETTING_AT(user_claim, jwt.user_claim, .type = &name_type, .default_text = "sub", \
               .help = "The claim that names the user"), \
    SETTING_AT(cookie, jwt.cookie, .type = &cookie_name_type, \
               .help = "A cookie that holds the token, for a request with no bearer token")
/* clang-format on */
