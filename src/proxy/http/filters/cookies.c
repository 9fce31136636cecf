/* Applies `cookies` to each Set-Cookie of a response: the inherited edits, then the route's. */
#include "base/scan.h"
#include "base/wildcard.h"
#include "http/set_cookie.h"
#include "proxy/http/pipeline.h"
#include "route/path.h"

struct compiled_cookies {
    const struct compiled_cookies *inherited;
    struct cookie_edits edits;
};

static struct replacement copy_replacement(const struct replacement *original, struct arena *arena)
{
    return (struct replacement){.from = ARENA_JOIN(arena, original->from),
                                .to = ARENA_JOIN(arena, original->to)};
}

static const void *compile(struct pipeline_builder *builder)
{
    const struct cookie_edits *own = &builder->options->cookies;
    if (!own->section.is_present)
        return builder->inherited;
    struct compiled_cookies *cookies = arena_take(builder->arena, sizeof *cookies);
    if (!cookies)
        return NULL;
    *cookies = (struct compiled_cookies){builder->inherited, *own};
    cookies->edits.section = (struct section){0};
    cookies->edits.names = slice_list_copy(own->names, builder->arena);
    cookies->edits.domain = copy_replacement(&own->domain, builder->arena);
    cookies->edits.path = copy_replacement(&own->path, builder->arena);
    return cookies;
}

static bool is_named(const slice_list *patterns, struct slice cookie)
{
    ARRAY_EACH (pattern, *patterns) {
        if (wildcard_matches(*pattern, set_cookie_name(cookie), NULL))
            return true;
    }
    return patterns->count == 0;
}

static struct slice edit_flag(struct slice cookie, const char *name, enum cookie_flag flag,
                              struct arena *arena)
{
    if (flag == COOKIE_FLAG_KEEP)
        return cookie;
    return flag == COOKIE_FLAG_ADD ? set_cookie_put(cookie, name, slice_of(""), arena)
                                   : set_cookie_remove(cookie, name, arena);
}

/* A cookie with no domain is for one host only, and giving it one would show it to others. */
static struct slice edit_domain(struct slice cookie, const struct replacement *edit,
                                struct arena *arena)
{
    struct slice domain;
    if (edit->to.length == 0 || !set_cookie_find(cookie, "Domain", &domain))
        return cookie;
    struct slice from = edit->from;
    scan_skip(&from, ".");
    scan_skip(&domain, ".");
    if (domain.length == 0 || (from.length > 0 && !slice_equal_any_case(domain, from)))
        return cookie;
    return slice_is(edit->to, COOKIE_NO_DOMAIN) ? set_cookie_remove(cookie, "Domain", arena)
                                                : set_cookie_put(cookie, "Domain", edit->to, arena);
}

static struct slice edit_path(struct slice cookie, const struct replacement *edit,
                              struct arena *arena)
{
    if (edit->to.length == 0 || set_cookie_needs_root_path(cookie))
        return cookie;
    if (edit->from.length == 0)
        return set_cookie_put(cookie, "Path", edit->to, arena);
    struct slice path;
    struct slice rest;
    if (!set_cookie_find(cookie, "Path", &path) ||
        !path_after_prefix(path, edit->from, &rest, arena))
        return cookie;
    return set_cookie_put(cookie, "Path",
                          slice_is(rest, "/") ? edit->to : path_join(edit->to, rest, arena), arena);
}

static struct slice edit(const struct compiled_cookies *cookies, struct slice cookie,
                         struct arena *arena)
{
    static const char *const same_site[] = {
        [SAME_SITE_LAX] = "Lax", [SAME_SITE_STRICT] = "Strict", [SAME_SITE_NONE] = "None"};
    const struct cookie_edits *edits = &cookies->edits;
    if (cookies->inherited)
        cookie = edit(cookies->inherited, cookie, arena);
    if (!is_named(&edits->names, cookie))
        return cookie;
    cookie = edit_path(edit_domain(cookie, &edits->domain, arena), &edits->path, arena);
    cookie = edit_flag(cookie, "Secure", edits->secure, arena);
    cookie = edit_flag(cookie, "HttpOnly", edits->http_only, arena);
    if (edits->same_site == SAME_SITE_KEEP)
        return cookie;
    return edits->same_site == SAME_SITE_OFF
               ? set_cookie_remove(cookie, "SameSite", arena)
               : set_cookie_put(cookie, "SameSite", slice_of(same_site[edits->same_site]), arena);
}

static void on_head(struct filter *filter, struct exchange *exchange, struct http_head *head)
{
    struct arena *arena = exchange_arena(exchange);
    if (!http_head_find(head, slice_of("Set-Cookie")) || !http_head_reserve(head, 0, arena))
        return;
    ARRAY_EACH (field, head->fields) {
        if (slice_is_any_case(field->name, "Set-Cookie"))
            field->value = edit(filter->config, field->value, arena);
    }
}

const struct filter_kind cookies_filter = {
    .name = "cookies",
    .compile = compile,
    .on_head = on_head,
};
