/* Turns an HTTP request into the variables of CGI (RFC 3875, 4.1), with those that PHP applications
 * also expect. Only the thread that serves the request may call this. */
#pragma once

#include "fastcgi/record.h"
#include "fastcgi/script.h"
#include "route/request.h"

struct fastcgi_request {
    const struct fastcgi_config *config;
    const struct http_head *head; /* as the backend is to get it */
    struct request *request;      /* as the client sent it */
    const struct peers *peers;
    struct fastcgi_script script;
    struct slice script_name; /* SCRIPT_NAME, which is `script.name` for any client's request */
};

/* Writes all the variables but CONTENT_LENGTH. */
void fastcgi_write_params(struct fastcgi_writer *writer, const struct fastcgi_request *request);
