/* What the stats socket says to a request: one line of text, or an HTTP GET. It sees only bytes. */
#pragma once

#include "base/suggest.h"
#include "base/words.h"

/* The reply to a command that failed starts with this. */
#define ADMIN_ERROR "error: "

/* A pattern that ends in BYTES has a body: that many bytes of text follow its line, and take the
 * place of the number among the arguments. */
#define ADMIN_MAX_BODY (256 << 20)

/* False if it failed, and `reply` says why; for a page, that makes a 503. */
typedef bool admin_action(void *context, const struct words *arguments, struct text *reply);

struct admin_command {
    const char *pattern; /* as words_match takes it */
    const char *help;
    admin_action *run;
};

/* Pages change nothing, so they may be served on TCP. */
struct admin_page {
    const char *path;
    const char *content_type;
    admin_action *render;
    bool is_for_any_host;
};

struct admin_api {
    ARRAY_OF(const struct admin_command) commands;
    ARRAY_OF(const struct admin_page) pages;
    /* Whether pages are served under a host name other than localhost. NULL serves any. */
    bool (*serves_name)(void *context, struct slice name);
    void *context;
};

/* Returns false to wait for more of the request, but never once `is_all`, nor past 64 KiB unless a
 * body was announced. */
bool admin_answer(const struct admin_api *api, struct slice request, bool at_eof,
                  struct text *reply);

void admin_report_unknown(const char *what, const struct suggestion *suggestion,
                          struct text *reply);
