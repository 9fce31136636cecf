#include "config/verify/sites.h"

#include "config/verify/verify.h"

static const struct source *file_of(const struct route_config *route)
{
    return route->section.node->position.source;
}

static bool names_site(const struct route_config *route)
{
    return route->match.rule.hosts.count > 0 || route->match.rule.server_names.count > 0;
}

/* Returns NULL if no route in the range names a site. */
static const struct route_config *first_to_name_site(const struct route_config *route,
                                                     const struct route_config *end)
{
    while (route < end && !names_site(route))
        route++;
    return route < end ? route : NULL;
}

static void warn_of_missing_host(struct reader *reader, const struct route_config *route,
                                 const struct route_config *later)
{
    struct position position = route->section.node->position;
    report_warning(reader->problems, position,
                   "this route has no host, so it also takes requests for the site on %s; add "
                   "match.host, or move it to the main file if it is for every site",
                   line_seen_from(position, later->section.node->position).string);
}

/* The file that binds the listener, and one that names no host, may have routes for every site. */
void verify_sites(struct reader *reader, const struct listener_config *listener)
{
    const struct source *listener_file = position_of(&listener->section, "bind").source;
    const struct route_config *end = listener->routes.items + listener->routes.count;
    const struct route_config *next = listener->routes.items;
    while (next < end) {
        const struct route_config *first = next;
        while (next < end && file_of(next) == file_of(first))
            next++;
        if (file_of(first) == listener_file || !first_to_name_site(first, next))
            continue;
        const struct route_config *later = first_to_name_site(next, end);
        for (const struct route_config *route = first; later && route < next; route++) {
            if (!names_site(route) && !route->outer)
                warn_of_missing_host(reader, route, later);
        }
    }
}
