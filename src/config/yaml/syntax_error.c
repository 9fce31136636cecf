#include "config/yaml/syntax_error.h"

#include "base/text_file.h"
#include "base/utf8.h"

static struct position position_of_mark(yaml_mark_t mark)
{
    return (struct position){mark.line + 1, mark.column + 1, NULL};
}

static size_t span_of(struct slice text, const char *set)
{
    size_t length = 0;
    while (length < text.length && is_one_of(text.data[length], set))
        length++;
    return length;
}

static const char *tab_in_indentation(struct slice line)
{
    return memchr(line.data, '\t', span_of(line, " \t"));
}

/* Reports every line from `first` on that is indented with a tab, since such lines rarely come
 * alone. */
static void report_tabs(struct problems *problems, const struct source *source, unsigned first)
{
    struct slice rest = text_slice(&source->text);
    for (unsigned number = 1; rest.length > 0; number++) {
        struct slice line = text_file_take_line(&rest);
        const char *tab = tab_in_indentation(line);
        if (tab && number >= first)
            report_error(problems, (struct position){number, tab - line.data + 1, NULL},
                         "this line is indented with a tab, which YAML forbids; use spaces");
    }
}

/* Strips from a word the brackets that belong to an enclosing list or map. */
static struct slice without_enclosing_brackets(struct slice word)
{
    int open = 0;
    for (size_t i = 0; i < word.length; i++)
        open += is_one_of(word.data[i], "[{") - is_one_of(word.data[i], "]}");
    for (; open < 0 && is_one_of(word.data[word.length - 1], "]}"); open++)
        word.length--;
    for (; open > 0 && is_one_of(word.data[0], "[{"); open--)
        word = slice_from(word, 1);
    if (slice_starts_with(word, "[[") || slice_starts_with(word, "[:"))
        if (word.data[word.length - 1] == ']' && !slice_starts_with(word, "[::"))
            word = (struct slice){word.data + 1, word.length - 2};
    return word;
}

static struct slice word_around(struct slice line, const char *at)
{
    const char *start = at;
    const char *end = at;
    while (start > line.data && !is_one_of(start[-1], " \t,"))
        start--;
    while (end < line.data + line.length && !is_one_of(*end, " \t,"))
        end++;
    return without_enclosing_brackets(slice_between(start, end));
}

static bool needs_quotes(struct slice word)
{
    if (word.length == 0 || memchr(word.data, '"', word.length) ||
        word.data[word.length - 1] == ':')
        return false;
    if (is_one_of(word.data[0], "*&!%@`:|>?"))
        return true;
    if (word.data[0] == '[')
        return memmem(word.data, word.length, "]:", 2) || memmem(word.data, word.length, "::", 2);
    return word.data[0] != '{' && memchr(word.data, '{', word.length);
}

static bool has_words_beside(struct slice line, struct slice word)
{
    struct slice before = slice_trim(slice_between(line.data, word.data));
    struct slice after =
        slice_trim(slice_between(word.data + word.length, line.data + line.length));
    return (before.length > 0 && !is_one_of(before.data[before.length - 1], ":,[{-")) ||
           (after.length > 0 && !is_one_of(after.data[0], ",]}#"));
}

static bool report_missing_quotes(struct problems *problems, struct slice line,
                                  struct position position)
{
    struct slice word = word_around(line, utf8_skip(line, position.column - 1).data);
    struct slice before = slice_between(line.data, word.data);
    bool is_lone_dash = slice_is(word, "-") && span_of(before, " -") < before.length;
    if (!is_lone_dash && !needs_quotes(word))
        return false;
    position.column = utf8_count(before) + 1;
    bool is_within_value = memmem(word.data, word.length, "${", 2) && has_words_beside(line, word);
    word = shown_text(problems, word);
    if (is_within_value)
        report_error(problems, position,
                     "YAML misreads %.*s within {} or []; put the whole value in quotes",
                     SLICE_ARGS(word));
    else
        report_error(problems, position, "YAML misreads %.*s without quotes; write \"%.*s\"",
                     SLICE_ARGS(word), SLICE_ARGS(word));
    return true;
}

/* A colon followed by a no-break space does not end a key. libyaml notices only at the next key, so
 * this function looks at the line before the error. */
static bool report_no_break_space(struct problems *problems, const struct source *source,
                                  unsigned noticed_at)
{
    struct slice rest = text_slice(&source->text);
    struct slice previous = slice_of("");
    for (unsigned number = 1; number < noticed_at && rest.length > 0; number++) {
        struct slice line = text_file_take_line(&rest);
        line = slice_trim(slice_split(&line, '#'));
        previous = line.length > 0 ? line : previous;
    }
    const char *colon = memchr(previous.data, ':', previous.length);
    if (!colon || !slice_starts_with(slice_from(previous, colon - previous.data), ":\u00a0"))
        return false;
    report_error(problems, source_position_at(source, colon + 1 - source->text.data),
                 "invalid YAML: no space follows this colon");
    return true;
}

static const char *hint_for(const char *problem)
{
    static const char *const hints[][2] = {
        {"mapping values", "line this key up with its neighbours, end the line above with ':', or "
                           "put a value that holds ': ' in quotes"},
        {"expected ':'", "write 'key: value', with a colon and a space"},
        {"expected key", "line this up with the keys above it, or put the value in quotes"},
        {"'-' indicator", "line this up with the items above it"},
        {"',' or ']'", "separate the items with commas and close the list with ']'"},
        {"',' or '}'", "separate the pairs with commas and close the map with '}'"},
        {"end of stream", "close the quotes"},
        {"escape", "double the backslash, or use single quotes"},
        {"cannot start any token", "put the value in quotes, and use spaces rather than tabs"},
        {"document start", "indent every top-level key alike"},
    };
    for (size_t i = 0; i < LENGTH_OF(hints); i++) {
        if (strstr(problem, hints[i][0]))
            return hints[i][1];
    }
    return "check the indentation, brackets and quotes here";
}

static void report_libyaml_error(struct problems *problems, const yaml_parser_t *parser)
{
    /* For an unclosed quote or a key with no colon, the error points at where it starts. */
    bool blames_start =
        strstr(parser->problem, "end of stream") || strstr(parser->problem, "expected ':'");
    struct position at =
        position_of_mark(blames_start ? parser->context_mark : parser->problem_mark);
    if (parser->context && parser->context_mark.line + 1 != at.line)
        report_error(problems, at, "invalid YAML: %s %s that starts on line %zu; %s",
                     parser->problem, parser->context, parser->context_mark.line + 1,
                     hint_for(parser->problem));
    else
        report_error(problems, at, "invalid YAML: %s; %s", parser->problem,
                     hint_for(parser->problem));
}

/* libyaml gives the offset at which it noticed bad UTF-8, which may be past the start of the
 * character. */
static struct position position_of_bad_byte(const struct source *source, size_t noticed_at)
{
    struct slice whole = text_slice(&source->text);
    size_t offset = 0;
    for (size_t length = 1; length > 0 && offset < MIN(noticed_at, whole.length); offset += length)
        length = utf8_character_length(slice_from(whole, offset));
    return source_position_at(source, offset);
}

void report_syntax_error(struct problems *problems, const struct source *source,
                         const yaml_parser_t *parser)
{
    struct position at = position_of_mark(parser->problem_mark);
    struct slice line = source_line(source, at.line);
    if (!parser->problem)
        report_error(problems, at, "out of memory while reading the file");
    else if (parser->error == YAML_READER_ERROR)
        report_error(problems, position_of_bad_byte(source, parser->problem_offset),
                     "%s; remove this character, or save the file as UTF-8%s", parser->problem,
                     parser->problem_value == 0 ? " if it is " UNREAD_ENCODINGS : "");
    else if (tab_in_indentation(line) && at.column <= span_of(line, " \t"))
        report_tabs(problems, source, at.line);
    else if (!report_no_break_space(problems, source, at.line) &&
             !report_missing_quotes(problems, line, at))
        report_libyaml_error(problems, parser);
}
