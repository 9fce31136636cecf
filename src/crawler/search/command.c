#include "crawler/search/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "crawler/search/rank.h"
#include "crawler/search/snippet.h"
#include "crawler/search/unicode.h"

#define RESULTS_PER_PAGE 10

struct search {
    struct index *index;
    struct query query;
    uint64_t page; /* of results, from 1; 0 for all results */
    enum {
        OUTPUT_LINES,
        OUTPUT_URLS,
        OUTPUT_JSON
    } output;
    struct ranking ranking;
};

/* Every text here is printable. */
struct result {
    const struct hit *hit;
    struct text url;
    struct text title;
    struct text snippet;
};

static bool read_result(const struct search *search, struct result *result)
{
    struct text url = {0};
    struct page_text page = {0};
    bool needs_text = search->output != OUTPUT_URLS;
    bool is_read = rank_read_page(search->index, result->hit, &url, needs_text ? &page : NULL);
    unicode_add_printable(&result->url, text_slice(&url));
    if (is_read && needs_text) {
        unicode_add_printable(&result->title, text_slice(&page.title));
        snippet_add(&result->snippet, text_slice(&page.body), &search->query, result->hit->phrases);
    }
    if (url.failed || result->url.failed || result->title.failed || result->snippet.failed)
        is_read = print_error("out of memory");
    text_free(&url);
    page_text_free(&page);
    return is_read;
}

static bool is_missing(const struct result *result, size_t phrase)
{
    return !(result->hit->phrases >> phrase & 1);
}

/* For a program, a result is one line of fields. For a person, each field has a line. */
static void add_line(struct text *out, const struct query *query, const struct result *result)
{
    bool is_terminal = isatty(STDOUT_FILENO);
    const struct text *fields[] = {&result->title, &result->snippet};
    const char *separator = is_terminal ? "\n    " : "\t";
    text_add(out, text_slice(&result->url));
    for (size_t i = 0; i < LENGTH_OF(fields); i++) {
        if (fields[i]->length > 0 || !is_terminal)
            text_printf(out, "%s%s", separator, text_string(fields[i]));
    }
    for (size_t i = 0, listed = 0; i < query->count; i++) {
        if (!is_missing(result, i))
            continue;
        text_printf(out, listed++ == 0 ? "%smissing: " : ", ", separator);
        unicode_add_printable(out, query->phrases[i].typed);
    }
    text_add_string(out, "\n");
}

static void add_json(struct json_writer *json, const struct query *query,
                     const struct result *result)
{
    json_open(json, NULL, '{');
    json_put_slice(json, "url", text_slice(&result->url));
    json_put_slice(json, "title", text_slice(&result->title));
    json_put_slice(json, "snippet", text_slice(&result->snippet));
    json_put_real(json, "score", result->hit->score);
    json_open(json, "missing", '[');
    for (size_t i = 0; i < query->count; i++) {
        if (is_missing(result, i))
            json_put_slice(json, NULL, query->phrases[i].typed);
    }
    json_close(json, ']');
    json_close(json, '}');
}

/* A page with only some of the words is not one to purge, so --urls leaves it out. */
static size_t total_results(const struct search *search)
{
    const struct ranking *ranking = &search->ranking;
    return ranking->with_all + (search->output == OUTPUT_URLS ? 0 : ranking->with_some);
}

static size_t last_page(const struct search *search)
{
    return howmany(total_results(search), RESULTS_PER_PAGE);
}

static bool add_results(const struct search *search, struct json_writer *json)
{
    size_t first = search->page > 0 ? (search->page - 1) * RESULTS_PER_PAGE : 0;
    size_t end = MIN(search->ranking.best.count, total_results(search));
    bool is_read = true;
    for (size_t i = first; i < end && is_read; i++) {
        struct result result = {.hit = &search->ranking.best.items[i]};
        is_read = read_result(search, &result);
        if (search->output == OUTPUT_JSON)
            add_json(json, &search->query, &result);
        else if (search->output == OUTPUT_URLS)
            text_printf(json->out, "%s\n", text_string(&result.url));
        else
            add_line(json->out, &search->query, &result);
        text_free(&result.url);
        text_free(&result.title);
        text_free(&result.snippet);
    }
    return is_read;
}

static bool add_document(const struct search *search, struct json_writer *json)
{
    json_open(json, NULL, '{');
    json_put_count(json, "indexed", search->ranking.indexed);
    json_put_count(json, "total", total_results(search));
    json_put_count(json, "with_all_words", search->ranking.with_all);
    json_put_count(json, "page", search->page);
    json_put_count(json, "last_page", last_page(search));
    json_open(json, "results", '[');
    bool is_read = add_results(search, json);
    json_close(json, ']');
    json_close(json, '}');
    text_add_string(json->out, "\n");
    return is_read;
}

/* The words are repeated, since a shell may have changed them: it reads $19.99 as 9.99. */
static void print_words(const struct query *query)
{
    if (query->count == 0)
        fputs(", since punctuation and symbols are not indexed", stderr);
    for (size_t i = 0; i < query->count; i++) {
        struct text phrase = {0};
        unicode_add_printable(&phrase, query->phrases[i].typed);
        fprintf(stderr, " '%s'", text_string(&phrase));
        text_free(&phrase);
    }
}

static void print_summary(const struct search *search)
{
    const struct ranking *ranking = &search->ranking;
    fflush(stdout);
    fprintf(stderr, "%zu of %zu pages match", ranking->with_all, ranking->indexed);
    print_words(&search->query);
    if (ranking->with_some > 0)
        fprintf(stderr, "; %zu more %s only some of the words%s", ranking->with_some,
                ranking->with_some == 1 ? "has" : "have",
                search->output == OUTPUT_URLS ? " (not listed)" : "");
    if (search->page > 0 && search->page < last_page(search))
        fprintf(stderr, "; --page %zu shows the next results", (size_t)search->page + 1);
    else if (search->page > last_page(search) && last_page(search) > 0)
        fprintf(stderr, "; the results end at --page %zu", last_page(search));
    fputs("\n", stderr);
}

/* Prints nothing until every result has been read, so that a purge never gets half a list. */
static enum exit_status run_search(struct search *search, const char *path)
{
    struct text out = {0};
    struct json_writer json = {.out = &out};
    size_t most = search->page > 0 ? search->page * RESULTS_PER_PAGE : SIZE_MAX;
    search->index = index_open_to_read(path);
    bool is_found =
        search->index && rank_pages(search->index, &search->query, most, &search->ranking) &&
        (search->output == OUTPUT_JSON ? add_document(search, &json) : add_results(search, &json));
    index_close(search->index);
    free(search->ranking.best.items);
    enum exit_status status = is_found ? print_result(&out) : EXIT_FAILED;
    if (status == EXIT_DONE && search->output != OUTPUT_JSON)
        print_summary(search);
    text_free(&out);
    return status;
}

enum exit_status search_command(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    const char *page = flag_value(invocation, "page");
    bool wants_urls = flag_value(invocation, "urls");
    bool wants_json = flag_value(invocation, "json");
    struct search search = {
        .page = wants_urls ? 0 : 1,
        .output = wants_urls   ? OUTPUT_URLS
                  : wants_json ? OUTPUT_JSON
                               : OUTPUT_LINES,
    };
    if (invocation->operands.count < 2)
        return usage_error(command, "name the index, and then the words to search for");
    if (wants_urls && wants_json)
        return usage_error(command, "give --urls or --json, not both");
    if (page && (!slice_to_number(slice_of(page), &search.page) || search.page == 0 ||
                 search.page > SIZE_MAX / RESULTS_PER_PAGE))
        return usage_error(command, "--page takes a number from 1 up, not '%s'", page);

    struct arena arena = {0};
    char *const *operands = invocation->operands.items;
    const char *fault =
        query_parse(operands + 1, invocation->operands.count - 1, &arena, &search.query);
    enum exit_status status =
        fault ? usage_error(command, "%s", fault) : run_search(&search, operands[0]);
    arena_free(&arena);
    return status;
}
