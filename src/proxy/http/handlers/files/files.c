/* Serves the files under a route's root. A request tries its own path, then the index files of a
 * folder, then the fallback, each in one root after another. What is not found goes on to the
 * route's pool, if it has one. */
#include "http/file_name.h"
#include "http/list.h"
#include "proxy/http/handlers/files/response.h"
#include "proxy/http/handlers/files/rules.h"
#include "proxy/http/local_response.h"
#include "route/path.h"

struct site {
    file_name_list roots;
    struct slice strip;
    file_name_list index;
    struct slice fallback;
    struct slice cache_control;
    media_type_list types;
    file_name_list script_endings;
    bool precompressed;
    bool compresses;
    bool replaces_prefix;
    bool has_pool;
    bool has_fastcgi_pool;
};

enum files_phase {
    PHASE_PATH,
    PHASE_INDEX,
    PHASE_FALLBACK,
    PHASE_TWIN,
    PHASE_SEND,
    PHASE_PASS, /* the request is for the pool */
};

struct file_request {
    struct file_response response; /* its `file` is the lookup of the current phase */
    const struct site *site;
    enum files_phase phase;
    struct slice name;   /* that the path stands for */
    struct slice sought; /* the name of the current lookup */
    size_t root_index;   /* where it is sought */
    size_t indexes_tried;
    bool lacks_slash;         /* the path is a folder's, and the client must add the slash */
    struct file_ref original; /* while a twin is looked up or sent */
    struct codings twins;     /* those that have not been tried */
    enum coding coding;
};

static media_type_list copy_types(struct arena *arena, const media_type_list *types)
{
    media_type_list copy = {0};
    if (types->count > 0 && ARENA_ARRAY(arena, copy, types->count)) {
        ARRAY_EACH (type, *types)
            copy.items[copy.count++] = (struct media_type){ARENA_JOIN(arena, type->extension),
                                                           ARENA_JOIN(arena, type->value)};
    }
    return copy;
}

static file_name_list copy_roots(struct arena *arena, const struct files_config *config)
{
    file_name_list copy = {0};
    if (ARENA_ARRAY(arena, copy, config->roots.count)) {
        ARRAY_EACH (root, config->roots)
            copy.items[copy.count++] = ARENA_JOIN(arena, slice_of(*root));
    }
    return copy;
}

static const void *compile(struct pipeline_builder *builder)
{
    const struct files_config *config = &builder->config->files;
    struct arena *arena = builder->arena;
    struct site *site = config->section.is_present ? arena_take(arena, sizeof *site) : NULL;
    if (site)
        *site = (struct site){
            .roots = copy_roots(arena, config),
            .strip = ARENA_JOIN(arena, config->strip),
            .index = file_names_copy(builder, &config->index),
            .fallback = ARENA_JOIN(arena, config->fallback),
            .cache_control = ARENA_JOIN(arena, config->cache_control),
            .types = copy_types(arena, &config->types),
            .script_endings = file_names_copy(builder, &builder->listener->script_endings),
            .precompressed = config->precompressed,
            .compresses = route_compresses(builder->route),
            .replaces_prefix = builder->config->replace_prefix.section.is_present,
            .has_fastcgi_pool = config->has_fastcgi_pool,
            .has_pool = route_forwards(builder->route),
        };
    return site;
}

static struct exchange *exchange_of(const struct file_request *request)
{
    return request->response.exchange;
}

static bool ends_in_slash(struct slice path)
{
    return path.length > 0 && path.data[path.length - 1] == '/';
}

static void look_up_in(struct file_request *request, size_t root_index, enum files_phase phase,
                       struct slice name)
{
    struct exchange *exchange = exchange_of(request);
    const struct site *site = request->site;
    request->phase = phase;
    request->sought = name;
    request->root_index = root_index;
    file_ref_release(&request->response.file);
    if (exchange_arena(exchange)->failed ||
        !file_cache_get(exchange_worker(exchange), &request->response.file,
                        site->roots.items[root_index], name,
                        site->precompressed && phase != PHASE_TWIN))
        exchange_end(exchange, REJECTED_RESOURCES);
}

static void look_up(struct file_request *request, enum files_phase phase, struct slice name)
{
    look_up_in(request, 0, phase, name);
}

static void pass_on(struct file_request *request)
{
    file_ref_release(&request->response.file);
    request->phase = PHASE_PASS;
    if (!request->site->has_pool)
        exchange_end(exchange_of(request), REJECTED_NO_FILE);
}

static bool asks_for_html(const struct http_head *head)
{
    struct http_list accepted = http_list_named(head, "Accept");
    for (struct slice item; http_list_next(&accepted, &item);) {
        if (slice_is_any_case(slice_trim(slice_split(&item, ';')), "text/html"))
            return true;
    }
    return false;
}

/* A missing script or image must not be answered with a page. But a browser that navigates to
 * /edit/notes.md wants the application, and says so in Accept. */
static void try_fallback(struct file_request *request)
{
    struct exchange *exchange = exchange_of(request);
    const struct site *site = request->site;
    struct http_head *head = &request->response.head;
    struct slice type = media_type_of(request->name, &site->types);
    bool is_page = type.length == 0 || slice_starts_with(type, "text/html");
    if (site->fallback.length == 0 ||
        (!is_page && !asks_for_html(&exchange_message(exchange)->head))) {
        pass_on(request);
        return;
    }
    if (!is_page)
        http_head_append(head, "Vary", slice_of("Accept"), exchange_arena(exchange));
    look_up(request, PHASE_FALLBACK, site->fallback);
}

/* The new URL is made from the path that the client sent, which replace_prefix has not touched. */
static void redirect_to_folder(struct file_request *request)
{
    struct exchange *exchange = exchange_of(request);
    struct arena *arena = exchange_arena(exchange);
    const struct request *sent = exchange_request(exchange);
    struct slice query = slice_from(sent->target, slice_length_before(sent->target, "?"));
    struct slice location =
        ARENA_JOIN(arena, path_for_location(sent->path, arena), SLICE("/"), query);
    if (arena->failed)
        exchange_end(exchange, REJECTED_RESOURCES);
    else
        local_response_redirect(exchange, 301, location);
}

/* A folder without an index counts as missing, so that it does not hide a page of the application
 * that has the same path. Where scripts run, the folder may have one for its index. */
static void try_next_index(struct file_request *request)
{
    const struct site *site = request->site;
    if (request->indexes_tried < site->index.count) {
        struct slice index = site->index.items[request->indexes_tried++];
        bool needs_slash = request->name.length > 0 && !ends_in_slash(request->name);
        look_up(request, PHASE_INDEX,
                ARENA_JOIN(exchange_arena(exchange_of(request)), request->name,
                           slice_of(needs_slash ? "/" : ""), index));
    } else if (request->lacks_slash && site->has_fastcgi_pool) {
        redirect_to_folder(request);
    } else {
        try_fallback(request);
    }
}

/* The fallback names the current release's assets, so a browser must not keep it, even when it asks
 * for that file by name or as an index. */
static struct slice cache_control_of(const struct site *site, const struct file_lookup *file)
{
    bool is_fallback = site->fallback.length > 0 && slice_is(site->fallback, file->name);
    return is_fallback ? slice_of("no-cache") : site->cache_control;
}

static void begin_response(struct file_request *request, const struct file_lookup *original)
{
    struct slice cache_control = cache_control_of(request->site, original);
    if (cache_control.length > 0)
        http_head_append(&request->response.head, "Cache-Control", cache_control,
                         exchange_arena(exchange_of(request)));
    request->phase = PHASE_SEND;
    file_response_begin(&request->response,
                        (struct representation){
                            .type = media_type_of(slice_of(original->name), &request->site->types),
                            .coding = request->coding,
                            .has_twins = original->twins.count > 0,
                            .original = original,
                        });
}

static void remove_coding(struct codings *codings, enum coding unwanted)
{
    size_t kept = 0;
    ARRAY_EACH (coding, *codings) {
        if (*coding != unwanted)
            codings->items[kept++] = *coding;
    }
    codings->count = kept;
}

static void try_next_twin(struct file_request *request)
{
    struct exchange *exchange = exchange_of(request);
    const struct file_lookup *original = file_ref_lookup(&request->original);
    request->coding = http_choose_coding(&exchange_message(exchange)->head, &request->twins);
    if (request->coding == CODING_IDENTITY) {
        file_ref_move(&request->response.file, &request->original);
        begin_response(request, original);
        return;
    }
    remove_coding(&request->twins, request->coding);
    look_up_in(request, request->root_index, PHASE_TWIN,
               ARENA_JOIN(exchange_arena(exchange), slice_of(original->name),
                          slice_of(twin_suffix(request->coding))));
}

static void take_twin(struct file_request *request, const struct file_lookup *twin)
{
    const struct file_lookup *original = file_ref_lookup(&request->original);
    if (may_send(&request->site->script_endings, twin) &&
        twin_is_fresh(file_lookup_version(twin), file_lookup_version(original)))
        begin_response(request, original);
    else
        try_next_twin(request);
}

static void take_file(struct file_request *request, const struct file_lookup *lookup)
{
    if (request->phase == PHASE_INDEX && request->lacks_slash) {
        redirect_to_folder(request);
    } else if (!may_send(&request->site->script_endings, lookup)) {
        pass_on(request);
    } else if (lookup->twins.count == 0) {
        begin_response(request, lookup);
    } else {
        request->twins = lookup->twins;
        file_ref_move(&request->original, &request->response.file);
        try_next_twin(request);
    }
}

static void take_lookup(struct file_request *request, const struct file_lookup *lookup)
{
    struct exchange *exchange = exchange_of(request);
    enum end_reason failure = report_lookup(exchange, lookup);
    if (request->phase == PHASE_TWIN) {
        take_twin(request, lookup);
    } else if (failure != NOT_ENDED) {
        exchange_end(exchange, failure);
    } else if (lookup->status == FILE_IS_REGULAR) {
        take_file(request, lookup);
    } else if (lookup->status == FILE_IS_MISSING &&
               request->root_index + 1 < request->site->roots.count) {
        look_up_in(request, request->root_index + 1, request->phase, request->sought);
    } else if (request->phase == PHASE_FALLBACK || lookup->status == FILE_IS_OUTSIDE ||
               lookup->status == FILE_IS_HIDDEN || lookup->status == FILE_IS_SPECIAL) {
        pass_on(request);
    } else if (request->phase == PHASE_INDEX) {
        try_next_index(request);
    } else if (lookup->status == FILE_IS_FOLDER) {
        request->lacks_slash = !ends_in_slash(exchange_request(exchange)->path);
        try_next_index(request);
    } else {
        try_fallback(request);
    }
}

/* A name without the prefix stands for no file. Otherwise each file would have a second path, which
 * the guards of its first would not cover. */
static bool strip_prefix(struct slice *name, struct slice prefix)
{
    if (prefix.length == 0)
        return true;
    size_t length = MIN(name->length, prefix.length);
    if (length < prefix.length - 1 || memcmp(name->data, prefix.data, length) != 0)
        return false;
    *name = slice_from(*name, length);
    return true;
}

static void begin(struct file_request *request)
{
    struct exchange *exchange = exchange_of(request);
    const struct site *site = request->site;
    struct arena *arena = exchange_arena(exchange);
    struct slice target = exchange_message(exchange)->head.target;
    struct slice path = path_normalise(slice_split(&target, '?'), arena);
    if (!file_name_from_path(path, &request->name, arena) ||
        !strip_prefix(&request->name, site->strip) || file_name_is_hidden(request->name) ||
        is_script(&site->script_endings, request->name)) {
        if (arena->failed)
            exchange_end(exchange, REJECTED_RESOURCES);
        pass_on(request);
    } else if (ends_in_slash(path)) {
        /* replace_prefix turns /static into /, but a rewrite to a folder is meant as it is. */
        request->lacks_slash =
            site->replaces_prefix && !ends_in_slash(exchange_request(exchange)->path);
        try_next_index(request);
    } else {
        look_up(request, PHASE_PATH, request->name);
    }
}

static enum stage_result run(struct exchange *exchange, const void *config, void **state)
{
    const struct site *site = config;
    struct file_request *request = *state;
    if (!request) {
        const struct http_head *head = &exchange_message(exchange)->head;
        bool is_read = slice_is(head->method, "GET") || slice_is(head->method, "HEAD");
        if (site->has_pool && (!is_read || head->upgrade.length > 0))
            return STAGE_NEXT;
        if (!is_read) {
            exchange_set_error_field(exchange, "Allow", slice_of("GET, HEAD"));
            return exchange_end(exchange, REJECTED_FILE_METHOD);
        }
        request = *state = arena_take(exchange_arena(exchange), sizeof *request);
        if (!request)
            return exchange_end(exchange, REJECTED_RESOURCES);
        *request = (struct file_request){.site = site};
        file_response_init(&request->response, exchange, site->compresses);
        begin(request);
    }

    while (exchange_is_active(exchange) && request->phase < PHASE_SEND) {
        const struct file_lookup *lookup = file_ref_lookup(&request->response.file);
        if (!lookup)
            return STAGE_WAIT;
        take_lookup(request, lookup);
    }
    if (!exchange_is_active(exchange))
        return STAGE_ENDED;
    return request->phase == PHASE_PASS ? STAGE_NEXT : file_response_send(&request->response);
}

static void finish(struct exchange *exchange UNUSED, void *state, struct log_entry *entry UNUSED)
{
    struct file_request *request = state;
    file_response_finish(&request->response);
    file_ref_release(&request->original);
}

const struct stage_kind files_handler = {
    .name = "files",
    .compile = compile,
    .run = run,
    .finish = finish,
};
