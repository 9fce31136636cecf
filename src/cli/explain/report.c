#include "cli/explain/report.h"

#include "base/json.h"
#include "config/values/values.h"
#include "observe/end_reason.h"

static void free_step(void *step)
{
    text_free(&((struct report_step *)step)->lines);
}

void report_begin_step(struct report *report, const char *name)
{
    struct arena *arena = &report->arena;
    struct report_step *step =
        arena_adopt(arena, arena_allocate(arena, 1, sizeof *step), free_step);
    if (!step)
        return;
    step->name = name;
    *(report->last_step ? &report->last_step->next : &report->steps) = step;
    report->last_step = step;
}

static struct slice move_to_arena(struct report *report, struct text *text)
{
    struct slice copy = ARENA_JOIN(&report->arena, text_slice(text));
    report->arena.failed |= text->failed;
    text_free(text);
    return copy;
}

const char *report_format(struct report *report, const char *format, ...)
{
    struct text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    return move_to_arena(report, &text).data;
}

void report_say(struct report *report, const char *format, ...)
{
    if (!report->last_step)
        return;
    struct text line = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&line, format, arguments);
    va_end(arguments);

    struct text *lines = &report->last_step->lines;
    text_add_string(lines, lines->length > 0 ? "\n" : "");
    text_add_printable(lines, text_slice(&line));
    report->arena.failed |= line.failed || lines->failed;
    text_free(&line);
}

void report_unknown_fact(struct report *report, const char *sentence)
{
    if (strstr(text_string(&report->unknowns), sentence))
        return;
    text_add_printable(&report->unknowns, slice_of(sentence));
    text_add_string(&report->unknowns, "\n");
    report->arena.failed |= report->unknowns.failed;
}

struct slice report_shown_value(const struct report *report, struct slice name, struct slice value)
{
    bool is_credential = name_suggests_credential(name) || slice_is_any_case(name, "Cookie") ||
                         slice_is(name, "HTTP_COOKIE");
    if (report->shows_secrets || !is_credential)
        return value;
    ARRAY_EACH (sent, report->request.headers) {
        if (slice_equal(sent->value, value))
            return value;
    }
    return slice_of(MASK);
}

const char *report_key_name(struct report *report, const struct key_source *key)
{
    struct text name = {0};
    key_type.write(NULL, key, &name);
    return move_to_arena(report, &name).data;
}

void report_free(struct report *report)
{
    text_free(&report->unknowns);
    arena_free(&report->arena);
}

static void add_indented(struct text *out, struct slice first, const char *between,
                         struct slice second)
{
    text_add_string(out, "  ");
    text_add_printable(out, first);
    text_add_string(out, between);
    text_add_printable(out, second);
    text_add_string(out, "\n");
}

static void add_steps(const struct report *report, struct text *out)
{
    int width = 0;
    for (const struct report_step *step = report->steps; step; step = step->next)
        width = step->lines.length > 0 ? MAX(width, (int)strlen(step->name)) : width;
    for (const struct report_step *step = report->steps; step; step = step->next) {
        const char *name = step->name;
        for (struct slice rest = text_slice(&step->lines); rest.length > 0; name = "") {
            struct slice line = slice_split(&rest, '\n');
            text_printf(out, "%-*s  %.*s\n", width, name, SLICE_ARGS(line));
        }
    }
}

static void add_message(const struct report *report, const struct offline_outcome *outcome,
                        struct text *out)
{
    if (report->request.listener->mode == MODE_TCP) {
        if (outcome->is_forwarded)
            text_add_string(out, "\nThe connection is relayed as it is.\n");
        else
            text_printf(out, "\nThe connection is reset, and logged as %s.\n",
                        end_reason_name(outcome->reason));
        return;
    }
    if (report->params.count > 0) {
        text_add_string(out, "\nThe backend gets these FastCGI variables:\n");
        ARRAY_EACH (param, report->params)
            add_indented(out, param->name, "=", param->value);
        return;
    }

    if (outcome->is_forwarded)
        text_add_string(out, "\nThe backend gets:\n");
    else
        text_printf(out, "\nThe client gets this answer, which is logged as %s:\n",
                    end_reason_name(outcome->reason));
    add_indented(out, report->first_line, "", slice_of(""));
    ARRAY_EACH (field, report->headers)
        add_indented(out, field->name, ": ", field->value);
    text_add_string(out, report->body.length > 0 ? "\n" : "");
    for (struct slice rest = report->body; rest.length > 0;)
        add_indented(out, slice_split(&rest, '\n'), "", slice_of(""));
}

void report_as_text(const struct report *report, const struct offline_outcome *outcome,
                    struct text *out)
{
    add_steps(report, out);
    add_message(report, outcome, out);
    if (report->unknowns.length > 0)
        text_add_string(out, "\nNot known from the file:\n");
    for (struct slice rest = text_slice(&report->unknowns); rest.length > 0;)
        add_indented(out, slice_split(&rest, '\n'), "", slice_of(""));
}

static void put_pairs(struct json_writer *json, const char *key, const header_list *fields)
{
    json_open(json, key, '[');
    ARRAY_EACH (field, *fields) {
        json_open(json, NULL, '[');
        json_put_slice(json, NULL, field->name);
        json_put_slice(json, NULL, field->value);
        json_close(json, ']');
    }
    json_close(json, ']');
}

static void put_route(struct json_writer *json, const struct route_config *route)
{
    json_put_string(json, "route", route->section.name);
    json_put_string(json, "file", route->match.rule.file);
    json_put_count_if_any(json, "line", route->match.rule.line);
}

static void put_destination(struct json_writer *json, const struct offline_outcome *outcome)
{
    const struct pool *pool = outcome->is_forwarded ? outcome->pool : NULL;
    const struct backend *backend = pool ? outcome->backend : NULL;
    bool is_split = pool && outcome->pool_chosen_by == CHOSEN_BY_CHANCE;
    json_put_string(json, "pool", pool ? pool->config->section.name : NULL);
    json_open(json, "pools", '[');
    if (pool && !is_split)
        json_put_string(json, NULL, pool->config->section.name);
    ARRAY_EACH (entry, outcome->route->config->split) {
        if (is_split && entry->weight > 0)
            json_put_string(json, NULL, entry->pool.name);
    }
    json_close(json, ']');

    json_put_string(json, "backend", backend ? backend->config->section.name : NULL);
    json_open(json, "backends", '[');
    for (size_t i = 0; pool && !is_split && i < pool->backends.count; i++) {
        const struct backend *each = &pool->backends.items[i];
        if (backend ? each == backend : backend_is_in_turn(pool, each))
            json_put_string(json, NULL, each->config->section.name);
    }
    json_close(json, ']');
}

static void put_messages(struct json_writer *json, const struct report *report,
                         const struct offline_outcome *outcome)
{
    if (outcome->is_forwarded && report->request.listener->mode == MODE_HTTP) {
        json_open(json, "request", '{');
        json_put_slice(json, "method", report->request.method);
        json_put_slice(json, "target", outcome->target);
        put_pairs(json, "headers", &report->headers);
        if (report->params.count > 0)
            put_pairs(json, "params", &report->params);
        json_close(json, '}');
    } else {
        json_put_string(json, "request", NULL);
    }
    if (outcome->status != 0) {
        json_open(json, "response", '{');
        put_pairs(json, "headers", &report->headers);
        json_put_slice_if_any(json, "body", report->body);
        json_close(json, '}');
    } else {
        json_put_string(json, "response", NULL);
    }
}

void report_as_json(const struct report *report, const struct offline_outcome *outcome,
                    struct text *out)
{
    struct json_writer json = {.out = out};
    json_open(&json, NULL, '{');
    json_put_string(&json, "listener", report->request.listener->section.name);
    put_route(&json, outcome->route->config);
    json_put_count_if_any(&json, "status", outcome->status);
    json_put_string(&json, "reason",
                    outcome->is_forwarded ? NULL : end_reason_name(outcome->reason));
    json_put_slice_if_any(&json, "detail", outcome->detail);
    put_destination(&json, outcome);
    json_put_slice_if_any(&json, "cache_key", report->cache_key);
    put_messages(&json, report, outcome);

    json_open(&json, "steps", '[');
    for (const struct report_step *step = report->steps; step; step = step->next) {
        json_open(&json, NULL, '{');
        json_put_string(&json, "name", step->name);
        json_put_slice(&json, "text", text_slice(&step->lines));
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_open(&json, "passed_over", '[');
    ARRAY_EACH (passed, report->passed_over) {
        json_open(&json, NULL, '{');
        put_route(&json, passed->route);
        json_put_string(&json, "condition", passed->condition);
        json_put_slice(&json, "text", passed->why);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_put_lines(&json, "unknown", text_slice(&report->unknowns));
    json_close(&json, '}');
    text_add_string(out, "\n");
}
