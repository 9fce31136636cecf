/* The search list: which full names a name may stand for, by the rules of resolv.conf(5). c-ares
 * reads the same file, but from version 1.27 on it does not say what it found there. One thread at
 * a time may use a list. */
#pragma once

#include "base/text.h"

#define FULL_NAME_SIZE 256

struct search_list {
    struct text domains; /* each domain ends with a NUL; the root domain is "" */
    size_t count;
    unsigned ndots;
    bool no_tld_query;
};

/* What the list is made from. The environment overrides the file. */
struct search_inputs {
    struct slice resolv_conf;
    const char *localdomain; /* NULL if LOCALDOMAIN is not set */
    const char *res_options; /* NULL if RES_OPTIONS is not set */
    const char *host_name;   /* its domain is searched if none is listed */
};

/* Parsing and loading each fill a zeroed list, which the caller frees even on failure. */
bool search_list_parse(struct search_list *list, const struct search_inputs *inputs);
bool search_list_load(struct search_list *list);
void search_list_free(struct search_list *list);

/* One name's progress through the search list. It starts zeroed. */
struct search {
    size_t turn;
    bool has_tried_as_is;
    bool has_domain; /* whether `full_name` is the name with a search domain added */
    char full_name[FULL_NAME_SIZE];
};

/* Moves on to the next full name. False when none is left. */
bool search_next(struct search *search, const struct search_list *list, const char *name);
