#include "daemon/admin/answer.h"

#include "base/address.h"
#include "http/h1/parse.h"
#include "http/url.h"

#define MAX_COMMAND_LENGTH 4096
#define PLAIN_TEXT "text/plain; charset=utf-8"

const struct admin_verdict admin_unavailable = {
    .head.status = 503, .body = SLICE("Your sign-in cannot be checked at the moment.\n")};

static void list_commands(const struct admin_api *api, struct text *reply)
{
    ARRAY_EACH (command, api->commands)
        text_printf(reply, "%-32s %s\n", command->pattern, command->help);
    text_printf(reply, "%-32s %s\n", "help", "This list");
}

void admin_report_unknown(const char *what, const struct suggestion *suggestion, struct text *reply)
{
    text_printf(reply, "unknown %s '", what);
    text_add_printable(reply, (struct slice){suggestion->typed, strnlen(suggestion->typed, 80)});
    if (suggestion->best)
        text_printf(reply, "'; did you mean '%s'?\n", suggestion->best);
    else
        text_printf(reply, "'; '%s' lists them\n", strcmp(what, "command") == 0 ? "help" : "stats");
}

struct admin_request {
    struct slice line;
    struct slice rest;
    bool at_eof;
    struct task_queue *tasks;     /* NULL unless a task is answering */
    struct admin_job **job;       /* where a task is given the job that its command makes */
    struct admin_stream **stream; /* NULL unless the caller can take a stream */
};

/* Moves a command's output to the reply. */
static void add_output(bool is_done, struct text *output, struct text *reply)
{
    if (!is_done)
        text_add_string(reply, ADMIN_ERROR);
    text_add(reply, text_slice(output));
    reply->failed |= output->failed;
    text_free(output);
}

static enum admin_progress execute(const struct admin_command *command, void *context,
                                   const struct words *arguments,
                                   const struct admin_request *request, struct text *reply)
{
    if (command->is_task && !request->tasks)
        return ADMIN_NEEDS_TASK;
    if (command->open_stream && !request->stream)
        return ADMIN_NEEDS_STREAM;
    struct text output = {0};
    if (request->tasks)
        task_lock(request->tasks);
    bool is_done;
    if (command->make_job && request->job) {
        *request->job = command->make_job(context, arguments, &output);
        is_done = *request->job != NULL;
    } else if (command->open_stream) {
        *request->stream = command->open_stream(context, arguments, &output);
        is_done = *request->stream != NULL;
    } else {
        is_done = command->run(context, arguments, &output);
    }
    if (request->tasks)
        task_unlock(request->tasks);
    add_output(is_done, &output, reply);
    return ADMIN_ANSWERED;
}

static bool takes_body(const struct admin_command *command)
{
    const char *last_word = strrchr(command->pattern, ' ');
    return last_word && strcmp(last_word, " BYTES") == 0;
}

static enum admin_progress execute_with_body(const struct admin_command *command, void *context,
                                             struct words *arguments,
                                             const struct admin_request *request,
                                             struct arena *arena, struct text *reply)
{
    const char **last = &arguments->items[arguments->count - 1];
    uint64_t length;
    if (!slice_to_number(slice_of(*last), &length) || length > ADMIN_MAX_BODY) {
        text_printf(reply,
                    ADMIN_ERROR "end the line with the number of bytes that follow, at most %d\n",
                    ADMIN_MAX_BODY);
    } else if (request->rest.length < length) {
        if (!request->at_eof)
            return ADMIN_INCOMPLETE;
        text_add_string(reply,
                        ADMIN_ERROR "fewer bytes came than were announced; nothing was done\n");
    } else if (command->is_task && !request->tasks) {
        return ADMIN_NEEDS_TASK; /* the body may be too large to copy here */
    } else if (length > 0 && memchr(request->rest.data, '\0', length)) {
        text_add_string(reply, ADMIN_ERROR "the body holds a NUL; send text in UTF-8\n");
    } else if ((*last = arena_copy(arena, (struct slice){request->rest.data, length}))) {
        return execute(command, context, arguments, request, reply);
    }
    return ADMIN_ANSWERED;
}

static enum admin_progress run_command(const struct admin_api *api,
                                       const struct admin_request *request, struct arena *arena,
                                       struct text *reply)
{
    struct slice line = request->line;
    struct words words;
    struct words arguments;
    bool is_split = words_split(line, arena, &words);
    if (is_split && (words.count == 0 || words_match(&words, "help", &arguments))) {
        list_commands(api, reply);
        return ADMIN_ANSWERED;
    }
    struct suggestion suggestion = {.typed = ARENA_JOIN(arena, slice_trim(line)).data};
    ARRAY_EACH (command, api->commands) {
        if (is_split && words_match(&words, command->pattern, &arguments)) {
            if (takes_body(command))
                return execute_with_body(command, api->context, &arguments, request, arena, reply);
            return execute(command, api->context, &arguments, request, reply);
        }
        suggestion_offer(&suggestion, command->pattern);
    }
    text_add_string(reply, ADMIN_ERROR);
    admin_report_unknown("command", &suggestion, reply);
    return ADMIN_ANSWERED;
}

struct response {
    unsigned status;
    struct slice type;
    struct text body;
};

static bool is_own_field(const struct http_field *field)
{
    return (KIND(field->kind) & (HOP_BY_HOP_KINDS | KIND(FIELD_CONTENT_LENGTH))) ||
           slice_is_any_case(field->name, "Content-Type") ||
           slice_is_any_case(field->name, "Cache-Control");
}

static void add_head(struct text *reply, const struct response *response,
                     const struct admin_verdict *verdict)
{
    text_printf(reply,
                "HTTP/1.1 %u %s\r\nContent-Type: %.*s\r\nContent-Length: %zu\r\n"
                "Allow: GET, HEAD\r\nCache-Control: no-store\r\n"
                "X-Content-Type-Options: nosniff\r\n"
                "Content-Security-Policy: default-src 'none'; script-src 'unsafe-inline'; "
                "style-src 'unsafe-inline'; connect-src 'self'; img-src data:\r\n",
                response->status, http_status_reason(response->status), SLICE_ARGS(response->type),
                response->body.length);
    for (size_t i = 0; verdict && i < verdict->head.fields.count; i++) {
        const struct http_field *field = &verdict->head.fields.items[i];
        if (!is_own_field(field))
            text_printf(reply, "%.*s: %.*s\r\n", SLICE_ARGS(field->name), SLICE_ARGS(field->value));
    }
    text_add_string(reply, "Connection: close\r\n\r\n");
}

static bool is_address(struct slice host)
{
    struct ip ip;
    if (slice_starts_with(host, "[")) {
        host = slice_from(host, 1);
        host.length = slice_length_before(host, "%]"); /* a zone may follow the address */
    }
    return ip_parse(host, &ip);
}

/* A web page can point its own host name at this address and then read the answers (DNS rebinding).
 * That attack cannot use an IP address, localhost or a request without Host. */
static bool serves_host(const struct admin_api *api, const struct http_head *head)
{
    ARRAY_EACH (field, head->fields) {
        if (field->kind != FIELD_HOST || !api->serves_name)
            continue;
        struct slice name = http_host_name(field->value);
        name.length -= name.length > 0 && name.data[name.length - 1] == '.';
        if (!is_address(name) && !slice_is_any_case(name, "localhost") &&
            !api->serves_name(api->context, name))
            return false;
    }
    return true;
}

static void set_text(struct response *response, unsigned status, const char *text)
{
    response->status = status;
    text_add_string(&response->body, text);
}

static void set_refusal(struct response *response, const struct admin_verdict *verdict)
{
    struct slice type = http_head_value(&verdict->head, "Content-Type");
    response->status = verdict->head.status;
    response->type = type.length > 0 ? type : response->type;
    text_add(&response->body, verdict->body);
}

static const struct admin_page *find_page(const struct admin_api *api, struct slice target)
{
    struct slice path = slice_split(&target, '?');
    ARRAY_EACH (page, api->pages) {
        if (slice_is(path, page->path))
            return page;
    }
    return NULL;
}

/* Returns false if the page needs a verdict, and there is none yet. */
static bool render_page(const struct admin_api *api, const struct http_head *head,
                        const struct admin_verdict *verdict, struct response *response)
{
    const struct admin_page *page = find_page(api, head->target);
    if (!page) {
        set_text(response, 404, "There is no such page. These exist:\n");
        ARRAY_EACH (each, api->pages)
            text_printf(&response->body, "%s\n", each->path);
    } else if (!page->is_open && !serves_host(api, head)) {
        set_text(response, 421,
                 "This host name is not served. Use the address or localhost, or list the name in "
                 "admin.hosts.\n");
    } else if (!page->is_open && !verdict && api->is_guarded && api->is_guarded(api->context)) {
        return false;
    } else if (verdict && verdict->head.status != 0) {
        set_refusal(response, verdict);
    } else {
        response->type = slice_of(page->content_type);
        response->status =
            page->render(api->context, &(struct words){0}, &response->body) ? 200 : 503;
    }
    return true;
}

static enum admin_progress answer_http(const struct admin_api *api, struct slice request,
                                       bool at_eof, const struct admin_verdict *verdict,
                                       struct text *reply)
{
    struct http_parsed storage;
    enum http_parse_status parsed = http_parse_request(&request, &storage);
    struct http_head head = storage.head;
    if (parsed == HTTP_INCOMPLETE && !at_eof)
        return ADMIN_INCOMPLETE;

    struct response response = {.type = SLICE(PLAIN_TEXT)};
    bool wants_head_only = slice_is(head.method, "HEAD");
    if (parsed != HTTP_COMPLETE || (!wants_head_only && !slice_is(head.method, "GET")))
        set_text(&response, parsed == HTTP_COMPLETE ? 405 : 400,
                 "This address is read-only, and answers HTTP GET and HEAD.\n");
    else if (!render_page(api, &head, verdict, &response))
        return ADMIN_NEEDS_CHECK;

    add_head(reply, &response, verdict);
    if (!wants_head_only)
        text_add(reply, text_slice(&response.body));
    reply->failed |= response.body.failed;
    text_free(&response.body);
    return ADMIN_ANSWERED;
}

void admin_answer_checked(const struct admin_api *api, struct slice request,
                          const struct admin_verdict *verdict, struct text *reply)
{
    answer_http(api, request, true, verdict, reply);
}

/* `parts` lacks its line and its rest, which are taken from `request`. */
static enum admin_progress answer(const struct admin_api *api, struct slice request,
                                  struct admin_request parts, struct text *reply)
{
    parts.rest = request;
    struct slice line = parts.line = slice_split(&parts.rest, '\n');
    if (api->commands.count == 0 || memmem(line.data, line.length, " HTTP/1.", 8))
        return answer_http(api, request, parts.at_eof, NULL, reply);
    if (line.length > MAX_COMMAND_LENGTH) {
        text_printf(reply, ADMIN_ERROR "a command is one line of at most %d bytes\n",
                    MAX_COMMAND_LENGTH);
        return ADMIN_ANSWERED;
    }
    if (line.length == request.length && !parts.at_eof)
        return ADMIN_INCOMPLETE;

    struct arena arena = {0};
    enum admin_progress progress = run_command(api, &parts, &arena, reply);
    reply->failed |= arena.failed;
    arena_free(&arena);
    return progress;
}

enum admin_progress admin_answer(const struct admin_api *api, struct slice request, bool at_eof,
                                 struct text *reply)
{
    return answer(api, request, (struct admin_request){.at_eof = at_eof}, reply);
}

struct admin_job *admin_answer_in_task(const struct admin_api *api, struct slice request,
                                       struct task_queue *tasks, struct text *reply)
{
    struct admin_job *job = NULL;
    answer(api, request, (struct admin_request){.at_eof = true, .tasks = tasks, .job = &job},
           reply);
    return job;
}

struct admin_stream *admin_open_stream(const struct admin_api *api, struct slice request,
                                       struct text *reply)
{
    struct admin_stream *stream = NULL;
    answer(api, request, (struct admin_request){.at_eof = true, .stream = &stream}, reply);
    return stream;
}

void admin_finish_job(struct admin_job *job, struct text *reply)
{
    struct text output = {0};
    add_output(job->finish(job, &output), &output, reply);
}
