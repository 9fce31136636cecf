/* The commands of the stats socket. Each takes the daemon and the words that fill the placeholders
 * of its pattern in commands.c. They run on the control thread, or as tasks where that table says
 * so. */
#pragma once

#include "daemon/daemon.h"

/* Every command and page. It has no context, which the server that offers it must supply. */
extern const struct admin_api daemon_api;

/* show.c */
admin_action show_whole_table, show_whole_json;
admin_action show_table, show_json, show_metrics, show_readiness, show_page;
admin_action show_certificates, show_certificates_as_json;
admin_action show_requests, show_requests_as_json, show_slow, show_slow_as_json;

/* backend_commands.c */
admin_action drain_backend, disable_backend, enable_backend, set_backend_weight, show_in_flight;

/* cache_commands.c */
admin_job_maker purge_cache, refresh_cache;
admin_action show_cache_listeners, show_http_listeners;

/* connection_commands.c */
admin_action show_connections, close_connection;

/* link_commands.c */
admin_action add_link, replace_link, remove_link, list_links;
admin_action import_links, import_links_replacing, export_links;

/* tail_command.c */
admin_stream_opener open_tail;

/* limit_commands.c */
admin_action show_offenders, reset_key;
