/* The types that a setting can have, and the C type that each fills. */
#pragma once

#include "config/setting.h"

extern const struct value_type count_type;     /* unsigned */
extern const struct value_type duration_type;  /* nanos */
extern const struct value_type flag_type;      /* bool */
extern const struct value_type choice_type;    /* an enum, in the order of `choices` */
extern const struct value_type rate_type;      /* struct rate */
extern const struct value_type size_type;      /* uint64_t; off is UINT64_MAX */
extern const struct value_type fraction_type;  /* struct share */
extern const struct value_type text_type;      /* const char * */
extern const struct value_type name_type;      /* const char * */
extern const struct value_type reference_type; /* struct reference */
extern const struct value_type file_mode_type; /* unsigned */
extern const struct value_type picker_type;    /* const struct picker_kind * */

/* address_values.c */
extern const struct value_type address_type;       /* struct endpoint; the daemon resolves a name */
extern const struct value_type dns_server_type;    /* struct endpoint */
extern const struct value_type bind_type;          /* struct endpoint; ":port" too */
extern const struct value_type network_type;       /* struct network */
extern const struct value_type socket_path_type;   /* const char * */
extern const struct value_type proxy_senders_type; /* struct proxy_senders */

/* access_values.c */
extern const struct value_type network_file_type; /* struct network_file */
extern const struct value_type digest_type;       /* struct digest */
extern const struct value_type allowed_path_type; /* struct permit */
extern const struct value_type meter_type;        /* const struct meter_kind * */

/* file_values.c */
extern const struct value_type state_path_type; /* const char * */
extern const struct value_type folder_type;     /* const char * */
extern const struct value_type links_file_type;
extern const struct value_type user_type;        /* const char * */
extern const struct value_type error_pages_type; /* error_page_list */

/* The same for every way of writing one folder, whether or not it exists yet. */
const char *folder_identity(struct reader *reader, const char *path);
extern const struct value_type pem_file_type; /* struct pem_file */
extern const struct value_type log_path_type; /* const char * */

/* http_values.c */
extern const struct value_type url_type;         /* const char * */
extern const struct value_type url_path_type;    /* const char * */
extern const struct value_type scheme_type;      /* const char * */
extern const struct value_type host_type;        /* const char * */
extern const struct value_type cookie_name_type; /* const char * */
extern const struct value_type header_name_type; /* struct slice */
extern const struct value_type headers_type;     /* header_list */
extern const struct value_type status_type;      /* struct status_range */

/* pool_values.c */
extern const struct value_type factor_type; /* double; off is 0 */
extern const struct value_type range_type;  /* struct key_range */
extern const struct value_type bytes_type;  /* struct slice */
extern const struct value_type hex_type;    /* struct slice */
extern const struct value_type load_type;   /* struct load_source */

/* route_values.c */
extern const struct value_type host_pattern_type;  /* struct slice */
extern const struct value_type path_pattern_type;  /* struct slice */
extern const struct value_type prefix_type;        /* struct slice */
extern const struct value_type method_type;        /* struct slice */
extern const struct value_type regex_type;         /* struct written_regex */
extern const struct value_type match_headers_type; /* parameter_list */
extern const struct value_type match_query_type;   /* parameter_list */
extern const struct value_type split_type;         /* split_list */
extern const struct value_type key_type;           /* struct key_source, among `choices` */

/* The `write` of every type that is a string, or a slice. */
void write_string(const struct setting *setting, const void *value, struct text *out);
void write_slice(const struct setting *setting, const void *value, struct text *out);

void report_unknown_choice(struct reader *reader, const struct setting *setting,
                           const struct node *node);

/* Reports it if not. */
bool check_header_name(struct reader *reader, const struct node *node);

/* In the arena, and starting at the file's folder if it is relative. */
const char *resolve_path(struct reader *reader, const struct node *node);

/* False, after reporting it, if the file cannot be read; and always when only inspecting. */
bool read_named_file(struct reader *reader, const struct node *node, const char *path,
                     unsigned max_mib, struct text *content);

/* Adds `path` to `out`, starting at the folder of the node's file if it is relative. */
void add_path_from(struct text *out, const struct node *node, const char *path);
