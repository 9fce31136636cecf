#include "cli/replay/change.h"

#include "cli/model/movement.h"
#include "http/url.h"
#include "observe/end_reason.h"

/* An unknown host or a masked target passes through both files alike, if both use it. */
#define PASSED_ON_VALUES                                                      \
    (VALUE_SET(VALUE_HOST) | VALUE_SET(VALUE_PATH) | VALUE_SET(VALUE_QUERY) | \
     VALUE_SET(VALUE_URI) | VALUE_SET(VALUE_URL))

enum action {
    REFUSES,
    FORWARDS,
    SPLITS, /* between pools, and the log does not decide which */
    REDIRECTS,
    SENDS_FILE,
    ANSWERS,
};

/* An outcome, less what the offline proxy has concluded from values that the log lacks. */
struct view {
    const struct offline_outcome *outcome;
    const struct route_config *route;
    enum action action;
    const struct pool *pool;  /* NULL unless the request decides it */
    struct slice unknown_key; /* that the pool hashes */
};

static const struct slice none = SLICE("");

bool outcome_is_refusal(const struct offline_outcome *outcome)
{
    return outcome->status >= 400 || (outcome->status == 0 && !outcome->is_forwarded);
}

static struct view view_of(struct replayed *replayed, const struct offline_outcome *outcome)
{
    const struct route_config *route = outcome->route->config;
    struct view view = {outcome, route, ANSWERS, outcome->pool, none};
    bool is_out_of_range = outcome->reason == REJECTED_OUT_OF_RANGE;
    if (is_out_of_range)
        view.pool = outcome->route->pool;
    if (view.pool && view.pool->config->balance->uses_key)
        view.unknown_key = unknown_in_key(replayed, &view.pool->config->hash_key);

    if (outcome->is_forwarded || (is_out_of_range && view.unknown_key.length > 0))
        view.action = FORWARDS;
    else if (outcome_is_refusal(outcome))
        view.action = REFUSES;
    else if (outcome->reason == COMPLETED_FILE)
        view.action = SENDS_FILE;
    else if (outcome->location.length > 0)
        view.action = REDIRECTS;

    if (view.action == FORWARDS && route->split.count > 0 &&
        (outcome->pool_chosen_by == CHOSEN_BY_CHANCE ||
         unknown_in_key(replayed, &route->split_key).length > 0))
        view.action = SPLITS;
    if (view.action == SPLITS || view.action == REFUSES)
        view.pool = NULL;
    return view;
}

/* Comparing settings. */

static bool strings_differ(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") != 0;
}

static struct slice text_of(const struct template *template)
{
    return template ? template->text : none;
}

static uint64_t weight_in(const split_list *split, const char *pool)
{
    uint64_t weight = 0;
    ARRAY_EACH (entry, *split)
        weight += !pool || strcmp(entry->pool.name, pool) == 0 ? entry->weight : 0;
    return weight;
}

/* With a key, the order of the pools matters too. */
static bool splits_differ(const struct route_config *a, const struct route_config *b)
{
    uint64_t totals[] = {weight_in(&a->split, NULL), weight_in(&b->split, NULL)};
    ARRAY_EACH (entry, a->split) {
        size_t i = entry - a->split.items;
        if (entry->weight * totals[1] != weight_in(&b->split, entry->pool.name) * totals[0] ||
            (a->split_key.kind != KEY_NONE && i < b->split.count &&
             strings_differ(entry->pool.name, b->split.items[i].pool.name)))
            return true;
    }
    return !keys_are_alike(&a->split_key, &b->split_key);
}

static bool files_differ(const struct route_config *a, const struct route_config *b)
{
    const struct files_config *x = &a->files;
    const struct files_config *y = &b->files;
    bool differ = x->roots.count != y->roots.count || x->index.count != y->index.count ||
                  !slice_equal(x->strip, y->strip) || !slice_equal(x->fallback, y->fallback) ||
                  !slice_equal(text_of(a->rewrite), text_of(b->rewrite)) ||
                  !slice_equal(a->replace_prefix.from, b->replace_prefix.from) ||
                  !slice_equal(a->replace_prefix.to, b->replace_prefix.to);
    for (size_t i = 0; !differ && i < x->roots.count; i++)
        differ = strings_differ(x->roots.items[i], y->roots.items[i]);
    for (size_t i = 0; !differ && i < x->index.count; i++)
        differ = !slice_equal(x->index.items[i], y->index.items[i]);
    return differ || strings_differ(a->pool.name, b->pool.name) || splits_differ(a, b);
}

static bool answers_differ(const struct view *old, const struct view *new)
{
    const struct respond_config *a = &old->route->respond;
    const struct respond_config *b = &new->route->respond;
    if (old->action != new->action || old->outcome->status != new->outcome->status ||
        old->outcome->reason != new->outcome->reason)
        return true;
    if (old->action == SENDS_FILE)
        return files_differ(old->route, new->route);
    return old->outcome->reason == COMPLETED_LOCALLY &&
           (!slice_equal(text_of(a->body), text_of(b->body)) ||
            strings_differ(a->content_type, b->content_type));
}

static bool uses_host(const struct route_config *route)
{
    const struct redirect_config *redirect = &route->redirect;
    unsigned values = VALUE_SET(VALUE_HOST) | VALUE_SET(VALUE_URL);
    return template_uses(route->rewrite, values) || template_uses(redirect->url, values) ||
           template_uses(redirect->host, values) ||
           (redirect->section.is_present && !redirect->url && !redirect->host &&
            !redirect->pool.name);
}

/* What the log lacks of the values in a `rewrite` or a `redirect` that has changed. */
static struct slice unknown_in_edits(struct replayed *replayed, const struct route_config *a,
                                     const struct route_config *b)
{
    const struct template *templates[][SIDES] = {{a->rewrite, b->rewrite},
                                                 {a->redirect.url, b->redirect.url},
                                                 {a->redirect.host, b->redirect.host}};
    struct slice unknown =
        uses_host(a) != uses_host(b) ? unknown_in_value(replayed, VALUE_HOST, none) : none;
    for (size_t i = 0; i < LENGTH_OF(templates); i++) {
        if (slice_equal(text_of(templates[i][OLD]), text_of(templates[i][NEW])))
            continue;
        for (enum side side = OLD; side < SIDES && unknown.length == 0; side++)
            unknown = unknown_in_template(replayed, templates[i][side], ~PASSED_ON_VALUES);
    }
    return unknown;
}

/* Comparing outcomes. */

static bool is_forwarded(const struct view *view)
{
    return view->action == FORWARDS || view->action == SPLITS;
}

static struct slice unknown_cookie(struct replayed *replayed, const struct pool *pool)
{
    const char *name = pool && replayed->request.head ? pool->config->sticky.cookie : NULL;
    return name ? unknown_in_value(replayed, VALUE_COOKIE, slice_of(name)) : none;
}

static struct slice name_of(const struct backend *backend)
{
    return slice_of(backend ? backend->config->section.name : "any backend");
}

/* A new name at the same address counts as the same backend. */
static enum change_kind compare_backends(struct change *change, struct replayed *replayed,
                                         const struct view *old, const struct view *new)
{
    const struct generation *generation = offline_proxy_generation(replayed->pairs->proxies[NEW]);
    if (!old->pool || !new->pool ||
        replayed->pairs->places_alike[new->pool - generation->pools.items])
        return CHANGE_NONE;
    const struct backend *before = old->outcome->backend;
    const struct backend *after = new->outcome->backend;
    bool was_keyed = old->outcome->backend_chosen_by == CHOSEN_BY_KEY;
    change->depends_on = first_unknown(old->unknown_key, before ? new->unknown_key : none);
    bool is_only = old->outcome->backend_chosen_by == CHOSEN_AS_ONLY &&
                   new->outcome->backend_chosen_by == CHOSEN_AS_ONLY;
    if (change->depends_on.length > 0 && !is_only)
        return CHANGE_BACKEND;
    if (!before || (!after && !was_keyed) || slice_equal(name_of(before), name_of(after)) ||
        (after && !strings_differ(before->config->address.text, after->config->address.text)))
        return CHANGE_NONE;
    change->depends_on = is_only ? none : unknown_cookie(replayed, new->pool);
    change->sides[OLD].detail = name_of(before);
    change->sides[NEW].detail = name_of(after);
    return CHANGE_BACKEND;
}

static enum change_kind compare_redirects(struct change *change, struct replayed *replayed,
                                          const struct view *old, const struct view *new)
{
    struct slice before = old->outcome->location;
    struct slice after = new->outcome->location;
    if (old->route->redirect.pool.name && new->route->redirect.pool.name &&
        !strings_differ(old->route->redirect.pool.name, new->route->redirect.pool.name)) {
        if (compare_backends(change, replayed, old, new) != CHANGE_NONE)
            return CHANGE_REDIRECT;
        struct url urls[SIDES]; /* the hosts may differ by chance */
        if (url_split(before, &urls[OLD]) && url_split(after, &urls[NEW]) &&
            urls[OLD].is_secure == urls[NEW].is_secure &&
            slice_equal(urls[OLD].target, urls[NEW].target))
            after = before;
    }
    change->depends_on = unknown_in_edits(replayed, old->route, new->route);
    return slice_equal(before, after) && change->depends_on.length == 0 ? CHANGE_NONE
                                                                        : CHANGE_REDIRECT;
}

static enum change_kind compare_forwarding(struct change *change, struct replayed *replayed,
                                           const struct view *old, const struct view *new)
{
    if (old->action == SPLITS || new->action == SPLITS) {
        if (old->action != new->action || splits_differ(old->route, new->route))
            return CHANGE_SPLIT;
    } else if (strings_differ(old->pool->config->section.name, new->pool->config->section.name)) {
        if (new->route->split.count > 0)
            change->depends_on = unknown_cookie(replayed, old->pool);
        return CHANGE_POOL;
    }
    change->depends_on = unknown_in_edits(replayed, old->route, new->route);
    bool has_targets = old->outcome->is_forwarded && new->outcome->is_forwarded;
    if (change->depends_on.length > 0 ||
        (has_targets && !slice_equal(old->outcome->target, new->outcome->target)))
        return CHANGE_TARGET;
    return compare_backends(change, replayed, old, new);
}

static bool falls_back_on_pool(const struct view *view)
{
    return view->action == SENDS_FILE && route_forwards(view->outcome->route);
}

static bool signs_in_alike(const struct pairs *pairs, const struct offline_outcome *old,
                           const struct offline_outcome *new)
{
    bool is_alike = old->auth_count == new->auth_count;
    for (size_t i = 0; is_alike && i < old->auth_count; i++) {
        size_t row = old->auth[i] - pairs->configs[OLD]->auth.items;
        size_t column = new->auth[i] - pairs->configs[NEW]->auth.items;
        is_alike = pairs->signs_in_alike[row * pairs->configs[NEW]->auth.count + column];
    }
    return is_alike;
}

static enum change_kind compare(struct change *change, struct replayed *replayed,
                                const struct view *old, const struct view *new)
{
    if ((old->action == REFUSES) != (new->action == REFUSES)) {
        enum end_reason reason = (old->action == REFUSES ? old : new)->outcome->reason;
        if (reason == REJECTED_BAD_REQUEST || reason == REJECTED_AMBIGUOUS_PATH)
            change->depends_on = unknown_in_edits(replayed, old->route, new->route);
        if (old->action == REFUSES)
            return CHANGE_LET_IN;
        return reason == REJECTED_LIMIT ? CHANGE_LIMITED : CHANGE_REFUSED;
    }
    if (old->action != REFUSES && !signs_in_alike(replayed->pairs, old->outcome, new->outcome))
        return CHANGE_SIGN_IN;
    if (!pair_is_same_route(replayed->listeners, old->outcome->route, new->outcome->route))
        return CHANGE_ROUTE;
    if (is_forwarded(old) && is_forwarded(new))
        return compare_forwarding(change, replayed, old, new);
    if (!answers_differ(old, new))
        return old->action == REDIRECTS ? compare_redirects(change, replayed, old, new)
                                        : CHANGE_NONE;
    if ((falls_back_on_pool(old) && (is_forwarded(new) || new->action == SENDS_FILE)) ||
        (falls_back_on_pool(new) && is_forwarded(old)))
        change->depends_on = slice_of("which files exist");
    return old->action == REFUSES ? CHANGE_REFUSAL : CHANGE_ANSWER;
}

/* Describing. */

static void describe_split(const struct route_config *route, struct text *out)
{
    uint64_t total = MAX(1, weight_in(&route->split, NULL));
    text_add_string(out, "split");
    ARRAY_EACH (entry, route->split)
        text_printf(out, " %s %.4g%%", entry->pool.name, 100.0 * entry->weight / (double)total);
}

static void describe_action(const struct view *view, struct handling *handling, struct text *out)
{
    const struct offline_outcome *outcome = view->outcome;
    if (view->action == REFUSES) {
        handling->reason = slice_of(end_reason_name(outcome->reason));
        handling->limit = outcome->limit;
        if (outcome->status != 0)
            text_printf(out, "%u ", outcome->status);
        text_add(out, handling->reason);
        text_add_string(out, outcome->limit.length > 0 ? " " : "");
        text_add(out, outcome->limit);
    } else if (view->action == FORWARDS) {
        handling->pool = slice_of(view->pool->config->section.name);
        text_add_string(out, "pool ");
        text_add(out, handling->pool);
    } else if (view->action == SPLITS) {
        describe_split(view->route, out);
    } else if (view->action == SENDS_FILE) {
        text_add_string(out, "files");
        ARRAY_EACH (root, view->route->files.roots)
            text_printf(out, " %s", *root);
        if (view->route->pool.name)
            text_printf(out, " or pool %s", view->route->pool.name);
    } else {
        text_printf(out, "%s %u", view->action == REDIRECTS ? "redirect" : "answer",
                    outcome->status);
    }
    if (!is_forwarded(view) && view->action != SENDS_FILE)
        handling->status = outcome->status;
}

static void describe(const struct view *view, struct handling *handling, struct arena *arena)
{
    struct text action = {0};
    describe_action(view, handling, &action);
    for (size_t i = 0; view->action != REFUSES && i < view->outcome->auth_count; i++)
        text_printf(&action, " %s %s", i == 0 ? "after auth" : "and",
                    view->outcome->auth[i]->section.name);
    handling->listener = slice_of(view->outcome->route->frontend->config->section.name);
    handling->route = view->outcome->route_name;
    handling->action = ARENA_JOIN(arena, text_slice(&action));
    arena->failed |= action.failed;
    text_free(&action);
}

/* Gives each side its target or location, if they are not the same. */
static void add_details(struct change *change, const struct view views[SIDES], struct arena *arena)
{
    struct slice details[SIDES];
    for (enum side side = OLD; side < SIDES; side++) {
        const struct offline_outcome *outcome = views[side].outcome;
        details[side] = outcome->is_forwarded ? outcome->target : outcome->location;
    }
    bool both_have_one = details[OLD].length > 0 && details[NEW].length > 0;
    for (enum side side = OLD; side < SIDES; side++) {
        if (change->kind != CHANGE_BACKEND &&
            (both_have_one ? !slice_equal(details[OLD], details[NEW])
                           : views[side].action == REDIRECTS))
            change->sides[side].detail = ARENA_JOIN(arena, details[side]);
    }
}

void change_between(struct change *change, struct replayed *replayed,
                    const struct offline_outcome *const outcomes[SIDES])
{
    struct view views[SIDES] = {view_of(replayed, outcomes[OLD]), view_of(replayed, outcomes[NEW])};
    *change = (struct change){.is_connection = !replayed->request.head};
    change->kind = compare(change, replayed, &views[OLD], &views[NEW]);
    if (change->kind == CHANGE_NONE)
        return;
    for (enum side side = OLD; side < SIDES; side++)
        describe(&views[side], &change->sides[side], replayed->arena);
    add_details(change, views, replayed->arena);
}

struct change change_of_listener(const struct replayed *replayed, enum change_kind kind)
{
    struct change change = {kind, .is_connection = !replayed->request.head};
    for (enum side side = OLD; side < SIDES; side++) {
        const struct listener_config *listener = replayed->listeners->sides[side];
        change.sides[side].listener = slice_of(listener ? listener->section.name : "");
    }
    return change;
}

bool changes_are_alike(const struct change *a, const struct change *b)
{
    bool are_alike = a->kind == b->kind;
    for (enum side side = OLD; side < SIDES && a->kind != CHANGE_NONE; side++) {
        are_alike &= slice_equal(a->sides[side].route, b->sides[side].route) &&
                     slice_equal(a->sides[side].action, b->sides[side].action);
    }
    return are_alike;
}
