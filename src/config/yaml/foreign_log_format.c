#include "config/yaml/foreign_log_format.h"

#include <ctype.h>

#include "base/json.h"
#include "base/scan.h"
#include "config/yaml/foreign_syntax.h"

#define MAX_FORMAT_LENGTH (16 << 10)

struct spelling {
    const char *foreign;
    const char *ours; /* empty if no value stands for it */
};

/* clang-format off */

/* Runs of variables that make one value together. */
static const struct spelling runs[] = {
    {"$uri$is_args$args", "${request.uri}"},
    {"$uri$is_args$query_string", "${request.uri}"},
    {"$is_args$args", "?${request.query}"},
    {"$is_args$query_string", "?${request.query}"},
    {"%HP%HQ", "${request.uri}"},
    {"%HPO%HQ", "${request.uri}"},
    {"%si:%sp", "${log.attempts.address}"},
    {"%Ts.%ms", "${log.time_unix}"},
    {0},
};

/* These two tables come before those in foreign_syntax.c. */
static const struct spelling nginx_log_variables[] = {
    {"time_local", "${log.time_local}"},
    {"time_iso8601", "${log.time_iso8601}"},
    {"msec", "${log.time_unix}"},
    {"remote_user", "${auth.user}"},
    {"request", "${log.request_line}"},
    {"server_protocol", "${log.protocol}"},
    {"request_length", "${log.bytes_in}"},
    {"bytes_received", "${log.bytes_in}"},
    {"bytes_sent", "${log.bytes_out}"},
    {"body_bytes_sent", "${log.body_bytes_out}"},
    {"request_time", "${log.total_seconds}"},
    {"session_time", "${log.total_seconds}"},
    {"proxy_host", "${log.pool}"},
    {"proxy_upstream_name", "${log.pool}"},
    {"upstream_addr", "${log.attempts.address}"},
    {"upstream_status", "${log.attempts.status}"},
    {"upstream_connect_time", "${log.attempts.connect_seconds}"},
    {"upstream_header_time", "${log.attempts.response_seconds}"},
    {"upstream_response_time", "${log.attempts.total_seconds}"},
    {"upstream_cache_status", "${log.cache_status}"},
    {"ssl_cipher", "${log.tls_cipher}"},
    {"req_id", "${request.id}"},
    {0},
};

static const struct spelling haproxy_log_aliases[] = {
    {"t", "${log.time_local}"},
    {"tr", "${log.time_local}"},
    {"Tl", "${log.time_local}"},
    {"trl", "${log.time_local}"},
    {"T", "${log.time_local}"},
    {"trg", "${log.time_local}"},
    {"Ts", "${log.time_unix}"},
    {"f", "${log.listener}"},
    {"ft", "${log.listener}"},
    {"b", "${log.pool}"},
    {"s", "${backend.name}"},
    {"r", "${log.request_line}"},
    {"HV", "${log.protocol}"},
    {"B", "${log.bytes_out}"},
    {"U", "${log.bytes_in}"},
    {"Tw", "${log.timing.queue_ms}"},
    {"Tc", "${log.timing.connect_ms}"},
    {"Tr", "${log.timing.first_byte_ms}"},
    {"Td", "${log.timing.transfer_ms}"},
    {"Ta", "${log.total_ms}"},
    {"Tt", "${log.total_ms}"},
    {"ts", "${log.reason}"},
    {"sslc", "${log.tls_cipher}"},
    {"tsc", "${log.reason}"},
    {"ac", ""}, {"bc", ""}, {"bi", ""}, {"bp", ""}, {"bq", ""}, {"CC", ""}, {"CS", ""}, {"fc", ""},
    {"fi", ""}, {"H", ""}, {"hr", ""}, {"hrl", ""}, {"hs", ""}, {"hsl", ""}, {"lc", ""}, {"ms", ""},
    {"pid", ""}, {"rc", ""}, {"rt", ""}, {"sc", ""}, {"si", ""}, {"sp", ""}, {"sq", ""}, {"Th", ""},
    {"Ti", ""}, {"Tq", ""}, {"TR", ""}, {"Tu", ""},
    {0},
};

/* Each of these lists holds the starts of values. */
static const char *const numbers_and_times[] = {
    "${client.port", "${request.port", "${response.status", "${log.tim", "${log.total",
    "${log.bytes", "${log.body_bytes", NULL,
};
static const char *const always_present[] = {
    "${client.", "${log.tim", "${log.total", "${log.bytes", "${log.body_bytes", "${log.listener",
    "${log.reason", "?", NULL,
};
/* clang-format on */

struct translation {
    struct problems *problems;
    struct position position;
    struct text template;
    struct text lacking; /* lists the variables that no value stands for */
    unsigned variable_count;
    bool has_warned;
    bool is_json;
    bool is_in_string;
    bool quotes_all;    /* after HAProxy's %{+Q}o */
    bool builds_object; /* after HAProxy's %{+json}o, which keeps only the named variables */
};

struct foreign_variable {
    struct text spelling; /* empty if no value stands for it */
    struct slice key;     /* as in HAProxy's %(key)ci */
    bool is_quoted;
};

static bool contains(struct slice text, const char *part)
{
    return text.length > 0 && memmem(text.data, text.length, part, strlen(part));
}

static bool starts_with_any(struct slice text, const char *const *starts)
{
    while (*starts && !slice_starts_with(text, *starts))
        starts++;
    return *starts != NULL;
}

static bool spell(const struct spelling *row, struct slice foreign, struct text *out)
{
    while (row->foreign && !slice_is(foreign, row->foreign))
        row++;
    if (row->foreign)
        text_add_string(out, row->ours);
    return row->foreign != NULL;
}

bool spell_nginx_log_variable(struct slice name, struct text *out)
{
    return spell(nginx_log_variables, name, out) || spell_nginx_variable(name, out);
}

/* Takes the quoted string that starts `rest`, and adds its content. False if it does not end. */
static bool take_string(struct slice *rest, struct text *out)
{
    char quote = scan_take(rest, 1).data[0];
    while (rest->length > 0 && rest->data[0] != quote) {
        if (scan_skip(rest, "\\t")) {
            text_add_string(out, "\t");
            continue;
        }
        if (rest->length > 1 && rest->data[0] == '\\' && is_one_of(rest->data[1], "\"'\\"))
            scan_take(rest, 1);
        text_add(out, scan_take(rest, 1));
    }
    return scan_take(rest, 1).length > 0;
}

/* The text may be a whole directive, or its end: a name, strings to join, comments and a ';'.
 * Returns the format within it, which may be in `joined`. */
static struct slice format_in(struct slice text, struct text *joined)
{
    text = slice_trim(text);
    bool has_keyword = scan_skip(&text, "log_format ") || scan_skip(&text, "log-format ");
    struct slice rest = text;
    bool has_name = scan_while(&rest, NGINX_NAME_CHARACTERS BLANKS "=-").length > 0;
    bool has_single_quotes = slice_starts_with(rest, "'");
    for (scan_while(&rest, BLANKS); rest.length > 0 && is_one_of(rest.data[0], "\"'#");
         scan_while(&rest, BLANKS)) {
        if (rest.data[0] == '#')
            scan_until(&rest, "\n");
        else if (!take_string(&rest, joined))
            return text;
    }
    bool is_directive = scan_skip(&rest, ";") || has_keyword || (has_single_quotes && !has_name);
    return is_directive && rest.length == 0 ? text_slice(joined) : text;
}

/* Reads what follows a %. */
static bool read_haproxy_variable(struct translation *translation, struct slice *rest,
                                  struct foreign_variable *variable)
{
    struct slice label = scan_skip(rest, "(") ? scan_past(rest, ")") : slice_of("");
    struct slice flags = scan_skip(rest, "{") ? scan_past(rest, "}") : slice_of("");
    variable->key = scan_until(&label, ":");

    struct slice alias = *rest;
    bool is_known =
        scan_skip(rest, "[")
            ? read_haproxy_fetch(rest, &variable->spelling)
            : spell(haproxy_log_aliases, scan_while(rest, ASCII_LETTERS), &variable->spelling) ||
                  read_haproxy_alias(&alias, &variable->spelling);
    variable->is_quoted = (contains(flags, "+Q") || translation->quotes_all) &&
                          !contains(flags, "-Q") &&
                          !starts_with_any(text_slice(&variable->spelling), numbers_and_times);
    return is_known;
}

/* Returns whether `rest` starts with a variable. Any lower-case word after a $ is taken for one. */
static bool read_variable(struct translation *translation, struct slice *rest,
                          struct foreign_variable *variable)
{
    for (const struct spelling *run = runs; run->foreign; run++) {
        if (scan_skip(rest, run->foreign)) {
            text_add_string(&variable->spelling, run->ours);
            return true;
        }
    }
    if (scan_skip(rest, "${"))
        return spell_nginx_log_variable(scan_past(rest, "}"), &variable->spelling);
    if (scan_skip(rest, "%"))
        return read_haproxy_variable(translation, rest, variable);
    if (scan_skip(rest, "$${") || !scan_skip(rest, "$"))
        return false;
    struct slice name = scan_while(rest, NGINX_NAME_CHARACTERS);
    return spell_nginx_log_variable(name, &variable->spelling) ||
           (name.length > 1 && islower((unsigned char)name.data[0]));
}

/* Takes HAProxy's flags for the whole line, as in %{+Q}o, if they come next. */
static bool take_line_flags(struct translation *translation, struct slice *rest)
{
    struct slice after = *rest;
    struct slice flags = scan_skip(&after, "%{") ? scan_past(&after, "}") : slice_of("");
    if (flags.length == 0 || !slice_is(scan_while(&after, ASCII_LETTERS), "o"))
        return false;
    if (contains(flags, "Q"))
        translation->quotes_all = contains(flags, "+Q");
    if (contains(flags, "+json"))
        translation->builds_object = translation->is_json = true;
    if (translation->template.length == 0)
        scan_while(&after, "\\ ");
    *rest = after;
    return true;
}

static void add_literal(struct translation *translation, struct slice literal)
{
    if (translation->builds_object)
        return;
    translation->is_in_string ^= slice_is(literal, "\"");
    text_add(&translation->template, literal);
}

/* In text both programs write a dash for what is absent. evenkeel does so only if it is told to. */
static void add_value(struct translation *translation, const struct foreign_variable *variable)
{
    struct text *out = &translation->template;
    struct slice spelling = text_slice(&variable->spelling);
    if (translation->builds_object && variable->key.length == 0)
        return;
    if (translation->builds_object)
        text_printf(out, "%s\"%.*s\": ", out->length > 0 ? ", " : "{", SLICE_ARGS(variable->key));

    const char *quote = variable->is_quoted ? "\"" : "";
    text_add_string(out, quote);
    if (spelling.length == 0 && !translation->is_json)
        text_add_string(out, "-");
    else if (spelling.length == 0)
        text_add_string(out, translation->is_in_string || variable->is_quoted ? "" : "null");
    else if (translation->is_json || starts_with_any(spelling, always_present))
        text_add(out, spelling);
    else
        text_printf(out, "%.*s:-%s}", (int)spelling.length - 1, spelling.data,
                    slice_is(spelling, "${response.status}") ? "000" : "-");
    text_add_string(out, quote);
}

/* ${host} may be the environment's, so it is no sign of a foreign format. */
static void note_variable(struct translation *translation, struct slice written,
                          const struct text *spelling)
{
    struct text *lacking = &translation->lacking;
    translation->variable_count++;
    if (spelling->length == 0) {
        text_printf(lacking, "%s%.*s", lacking->length > 0 ? ", " : "", SLICE_ARGS(written));
    } else if (!slice_starts_with(written, "${") && !translation->has_warned) {
        report_foreign_variable(translation->problems, translation->position, written, spelling);
        translation->has_warned = true;
    }
}

static void translate(struct translation *translation, struct slice rest)
{
    translation->is_json = slice_starts_with(slice_trim(rest), "{");
    while (rest.length > 0) {
        const char *start = rest.data;
        struct foreign_variable variable = {0};
        if (scan_skip(&rest, "\\ ") || scan_skip(&rest, "%%")) {
            add_literal(translation, slice_between(start + 1, rest.data));
        } else if (!is_one_of(*start, "$%")) {
            add_literal(translation, scan_take(&rest, slice_starts_with(rest, "\\\"") ? 2 : 1));
        } else if (take_line_flags(translation, &rest)) {
            continue;
        } else if (read_variable(translation, &rest, &variable)) {
            note_variable(translation, slice_between(start, rest.data), &variable.spelling);
            add_value(translation, &variable);
        } else {
            add_literal(translation, slice_between(start, rest.data));
        }
        translation->template.failed |= variable.spelling.failed;
        text_free(&variable.spelling);
    }
    if (translation->builds_object)
        text_add_string(&translation->template, "}");
}

/* Single quotes are easier to read, but only double quotes can spell a tab or a line break. */
static void add_as_yaml(struct slice text, struct text *out)
{
    if (slice_length_before(text, "'\t\r\n") < text.length) {
        json_put_slice(&(struct json_writer){.out = out}, NULL, text);
        return;
    }
    text_printf(out, "'%.*s'", SLICE_ARGS(text));
}

static void report(const struct translation *translation)
{
    struct problems *problems = translation->problems;
    if (translation->lacking.length > 0)
        report_warning(problems, translation->position,
                       "no value stands for %.*s, which is plain text here; remove it",
                       SLICE_ARGS(shown_text(problems, text_slice(&translation->lacking))));
    if (!translation->has_warned || translation->variable_count < 2 || problems->is_redacted ||
        translation->template.failed)
        return;
    struct text quoted = {0};
    add_as_yaml(text_slice(&translation->template), &quoted);
    if (!quoted.failed)
        report_long_warning(problems, translation->position,
                            "with evenkeel's values, this template is: %s", text_string(&quoted));
    text_free(&quoted);
}

void warn_of_foreign_log_format(struct problems *problems, struct position position,
                                struct slice text)
{
    /* Apache's %b and %s would be taken for HAProxy's, which mean other things. */
    if (contains(text, "%>s") || slice_starts_with(text, "%h ")) {
        report_warning(problems, position,
                       "this is Apache's format, and is plain text here; use 'format: combined', "
                       "or values such as ${client.ip}");
    } else if (text.length > MAX_FORMAT_LENGTH) {
        warn_of_foreign_syntax(problems, position, text);
    } else {
        struct translation translation = {.problems = problems, .position = position};
        struct text joined = {0};
        translate(&translation, format_in(text, &joined));
        translation.template.failed |= joined.failed;
        report(&translation);
        text_free(&joined);
        text_free(&translation.template);
        text_free(&translation.lacking);
    }
}
