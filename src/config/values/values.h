/* The value types that a setting can have, each with the C type that it fills. The types are
 * constant, so any thread may use them. */
#pragma once

#include "config/setting.h"

extern const struct value_type count_type;     /* unsigned */
extern const struct value_type duration_type;  /* nanos */
extern const struct value_type flag_type;      /* bool */
extern const struct value_type choice_type;    /* an enum, in the order of `choices` */
extern const struct value_type rate_type;      /* struct rate */
extern const struct value_type size_type;      /* uint64_t; off is UINT64_MAX */
extern const struct value_type fraction_type;  /* struct fraction */
extern const struct value_type text_type;      /* const char * */
extern const struct value_type name_type;      /* const char * */
extern const struct value_type reference_type; /* struct reference */
extern const struct value_type file_mode_type; /* unsigned */
extern const struct value_type picker_type;    /* const struct picker_kind * */

/* address.c */
extern const struct value_type address_type;       /* struct address_config; resolved later */
extern const struct value_type dns_server_type;    /* struct address_config */
extern const struct value_type bind_type;          /* struct address_config; accepts ":port" */
extern const struct value_type network_type;       /* struct network */
extern const struct value_type socket_path_type;   /* const char * */
extern const struct value_type proxy_senders_type; /* struct proxy_senders */

/* access.c */
extern const struct value_type network_file_type; /* struct network_file */
extern const struct value_type digest_type;       /* struct digest */
extern const struct value_type allowed_path_type; /* struct allowed_path */
extern const struct value_type auth_choice_type;  /* struct auth_choice */
extern const struct value_type meter_type;        /* const struct meter_kind * */

/* file.c */
extern const struct value_type state_path_type; /* const char * */
extern const struct value_type folder_type;     /* const char * */
extern const struct value_type links_file_type;
extern const struct value_type user_type;        /* const char * */
extern const struct value_type error_pages_type; /* error_page_list */

/* Returns a path that is the same for every spelling of one directory, even if the directory does
 * not exist yet. */
const char *folder_identity(struct reader *reader, const char *path);
extern const struct value_type pem_file_type; /* struct pem_file */
extern const struct value_type log_path_type; /* const char * */

/* header_edits.c */
extern const struct value_type request_edits_type;  /* header_edit_list */
extern const struct value_type response_edits_type; /* header_edit_list */
extern const struct value_type content_type_type;   /* const char * */
extern const struct value_type cookie_flag_type;    /* enum cookie_flag */
extern const struct value_type cookie_domain_type;  /* struct slice */
extern const struct value_type cookie_path_type;    /* struct slice */

/* template.c; each fills a pointer to a struct template */
extern const struct value_type body_type;
extern const struct value_type redirect_url_type;
extern const struct value_type redirect_host_type;
extern const struct value_type rewrite_type;

/* http.c */
extern const struct value_type url_path_type;    /* const char * */
extern const struct value_type scheme_type;      /* const char * */
extern const struct value_type host_type;        /* const char * */
extern const struct value_type cookie_name_type; /* const char * */
extern const struct value_type header_name_type; /* struct slice */
extern const struct value_type headers_type;     /* header_list */
extern const struct value_type status_type;      /* struct status_range */

/* pool.c */
extern const struct value_type factor_type; /* double; off is 0 */
extern const struct value_type range_type;  /* struct key_range */
extern const struct value_type bytes_type;  /* struct slice */
extern const struct value_type hex_type;    /* struct slice */
extern const struct value_type load_type;   /* struct load_source */

/* tracing.c */
extern const struct value_type otlp_url_type; /* struct url_config */

/* route.c */
extern const struct value_type host_pattern_type;   /* struct slice */
extern const struct value_type path_pattern_type;   /* struct slice */
extern const struct value_type prefix_type;         /* struct slice */
extern const struct value_type method_type;         /* struct slice */
extern const struct value_type regex_type;          /* struct regex_pattern */
extern const struct value_type match_headers_type;  /* parameter_list */
extern const struct value_type match_query_type;    /* parameter_list */
extern const struct value_type match_cookies_type;  /* parameter_list */
extern const struct value_type header_regexes_type; /* named_regex_list */
extern const struct value_type cookie_regexes_type; /* named_regex_list */
extern const struct value_type name_pattern_type;   /* struct slice */
extern const struct value_type split_type;          /* split_list */
extern const struct value_type key_type;            /* struct key_source, among `choices` */

/* The `write` functions of the types that fill a string or a slice. */
void write_string(const struct setting *setting, const void *value, struct text *out);
void write_slice(const struct setting *setting, const void *value, struct text *out);

void report_unknown_choice(struct reader *reader, const struct setting *setting,
                           const struct node *node);

/* Returns whether the node's text is a valid header name, and reports an error if it is not. */
bool check_header_name(struct reader *reader, const struct node *node);

/* Reads a pair of a map of headers into a struct http_field. */
void read_header(struct reader *reader, const struct node_child *pair, void *item);

/* Copies the node's text to the arena as a path. A relative path starts at the directory of the
 * node's file. */
const char *resolve_path(struct reader *reader, const struct node *node);

/* Reads a file that a setting names, or reports an error and returns false. With CONFIG_TO_INSPECT
 * it reads nothing and returns false without an error. */
bool read_named_file(struct reader *reader, const struct node *node, const char *path,
                     unsigned max_mib, struct text *content);

/* Adds `path` to `out`. A relative path starts at the directory of the node's file. */
void add_path_from(struct text *out, const struct node *node, const char *path);
