/* The client's side of the authentication plugins of MySQL and MariaDB. Any thread may call
 * these. */
#pragma once

#include "base/text.h"

#define MYSQL_NONCE_SIZE 20

enum mysql_plugin {
    MYSQL_NATIVE_PASSWORD,
    MYSQL_CACHING_SHA2_PASSWORD,
    MYSQL_SHA256_PASSWORD,
    MYSQL_CLEAR_PASSWORD,
};

struct mysql_login {
    enum mysql_plugin plugin;
    char nonce[MYSQL_NONCE_SIZE];
    uint8_t sequence; /* the number of the next packet, in either direction */
    bool is_secure;   /* over TLS or a Unix socket, where the password itself may be sent */
    bool awaits_key;  /* the server has been asked for its RSA key */
};

const char *mysql_plugin_name(enum mysql_plugin plugin);

/* Returns false if the plugin is not supported, or would show the password to the network. */
bool mysql_auth_choose(struct mysql_login *login, struct slice plugin_name);

/* Adds the chosen plugin's answer to the nonce. */
void mysql_auth_begin(struct mysql_login *login, const char *password, struct text *out);

/* Adds the answer, if one is due, to more data from the server's side of the plugin. Returns false
 * if that data makes no sense. */
bool mysql_auth_continue(struct mysql_login *login, const char *password, struct slice data,
                         struct text *out);
