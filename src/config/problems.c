#include "config/problems.h"

#include <stdlib.h>

#include "base/text_file.h"
#include "base/utf8.h"

#define EXCERPT_WIDTH 110
#define MAX_MESSAGE_LENGTH 700
#define NO_BREAK_SPACE "\xc2\xa0"

static int in_file_order(const void *left, const void *right)
{
    const struct problem *a = left;
    const struct problem *b = right;
    if (a->position.source != b->position.source)
        return strcmp(a->position.source->path, b->position.source->path);
    if (a->position.line != b->position.line)
        return a->position.line < b->position.line ? -1 : 1;
    if (a->position.column != b->position.column)
        return a->position.column < b->position.column ? -1 : 1;
    return strcmp(text_string(&a->message), text_string(&b->message));
}

/* An anchored node is read once for each alias, so the same error can be reported many times. */
static bool is_repeat(const struct problems *problems, const struct problem *problem)
{
    for (size_t i = 0; i < problems->count; i++) {
        if (in_file_order(&problems->items[i], problem) == 0)
            return true;
    }
    return false;
}

static void add(struct problems *problems, struct problem problem, size_t max_length,
                const char *format, va_list arguments)
{
    /* Warnings may fill only half of the list, so that errors always fit. */
    if (problems->count >= (problem.is_warning ? MAX_PROBLEMS / 2 : MAX_PROBLEMS)) {
        problems->omitted++;
        return;
    }
    if (!problem.position.source)
        problem.position.source = problems->source;
    text_vprintf(&problem.message, format, arguments);
    variables_redact(&problems->variables, &problem.message, 0);
    text_truncate(&problem.message, max_length);
    if (is_repeat(problems, &problem))
        text_free(&problem.message);
    else
        problems->items[problems->count++] = problem;
}

void report_error(struct problems *problems, struct position position, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    problems->has_error = true;
    add(problems, (struct problem){.position = position}, MAX_MESSAGE_LENGTH, format, arguments);
    va_end(arguments);
}

void report_warning(struct problems *problems, struct position position, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add(problems, (struct problem){.position = position, .is_warning = true}, MAX_MESSAGE_LENGTH,
        format, arguments);
    va_end(arguments);
}

void report_long_warning(struct problems *problems, struct position position, const char *format,
                         ...)
{
    va_list arguments;
    va_start(arguments, format);
    add(problems, (struct problem){.position = position, .is_warning = true}, SIZE_MAX, format,
        arguments);
    va_end(arguments);
}

struct slice shown_text(const struct problems *problems, struct slice text)
{
    return problems->is_redacted ? slice_of("...") : text;
}

/* Adds a line of the file, with one column for every character so that the caret lines up. */
static void add_excerpt(struct text *out, struct slice line)
{
    for (size_t shown = 0; line.length > 0 && shown < EXCERPT_WIDTH; shown++) {
        size_t length = utf8_printable_length(line);
        if (length > 0)
            text_add(out, (struct slice){line.data, length});
        else
            text_add_string(out, line.data[0] == '\t' ? " " : "?");
        line = slice_from(line, MAX(utf8_character_length(line), 1));
    }
    text_add_string(out, line.length > 0 ? "...\n" : "\n");
}

static void add_problem(struct text *out, const char *path, const struct problem *problem,
                        struct slice line)
{
    text_add_printable(out, slice_of(path));
    text_printf(out, ":%u:%u: %s", problem->position.line, problem->position.column,
                problem->is_warning ? "warning: " : "");
    text_add_printable(out, text_slice(&problem->message));
    if (memmem(line.data, line.length, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)))
        text_add_string(out, " (this line has a no-break space; type a plain one in its place)");
    text_add_string(out, "\n");
}

static void add_line_and_caret(struct text *out, struct slice line, unsigned column)
{
    size_t before = column - 1;
    size_t hidden = before >= EXCERPT_WIDTH ? before - EXCERPT_WIDTH / 2 : 0;
    add_excerpt(out, utf8_skip(line, hidden));
    text_add_repeated(out, ' ', before - hidden);
    text_add_string(out, "^\n");
}

void problems_flush(struct problems *problems, struct text *out)
{
    qsort(problems->items, problems->count, sizeof problems->items[0], in_file_order);
    const struct source *source = NULL;
    struct slice rest = {0};
    struct slice line = {0};
    unsigned number = 0;
    for (size_t i = 0; i < problems->count; i++) {
        if (!source || source != problems->items[i].position.source) {
            source = problems->items[i].position.source;
            rest = line = text_slice(&source->text);
            number = 0;
        }
        for (; number < problems->items[i].position.line; number++)
            line = text_file_take_line(&rest);
        add_problem(out, source->path, &problems->items[i], line);
        if (!problems->is_redacted)
            add_line_and_caret(out, line, problems->items[i].position.column);
        text_free(&problems->items[i].message);
    }
    if (problems->omitted > 0)
        text_printf(out, "and %zu more, not shown\n", problems->omitted);
    problems->count = 0;
    problems->omitted = 0;
}
