/* Compares the index with a plain scan of the pages, while pages come, change and go. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/random.h"
#include "crawler/search/rank.h"
#include "unit.h"

#define PAGES 40
#define PHRASES 3

/* A word is one letter here, so that strstr finds phrases. A page with no title is absent. */
struct model_page {
    char title[8];
    char body[800];
};

/* Early letters are common, so that a word is frequent in some pages and not in others. */
static void write_words(struct random *random, char *out, size_t most)
{
    size_t count = 1 + random_below(random, 1 + random_below(random, most));
    for (size_t i = 0; i < count; i++) {
        *out++ = 'a' + random_below(random, 1 + random_below(random, 12));
        *out++ = i + 1 < count ? ' ' : '\0';
    }
}

static void change_page(struct index *index, struct random *random, struct model_page *pages)
{
    size_t number = random_below(random, PAGES);
    struct model_page *page = &pages[number];
    char url[16];
    snprintf(url, sizeof url, "%zu", number);
    if (random_below(random, 4) == 0) {
        *page = (struct model_page){0};
        HOLDS(index_delete(index, slice_of(url)));
        return;
    }
    write_words(random, page->title, sizeof page->title / 2);
    write_words(random, page->body, sizeof page->body / 2);
    struct page_text text = {0};
    text_add_string(&text.title, page->title);
    text_add_string(&text.body, page->body);
    HOLDS(index_put(index, slice_of(url), &text));
    page_text_free(&text);
}

static size_t occurrences(const char *text, struct slice phrase)
{
    size_t count = 0;
    for (; (text = strstr(text, phrase.data)); text++)
        count++;
    return count;
}

static size_t frequency_in(const struct model_page *page, struct slice phrase)
{
    return 5 * occurrences(page->title, phrase) + occurrences(page->body, phrase);
}

static double length_of(const struct model_page *page)
{
    return page->title[0] ? (double)(strlen(page->title) + strlen(page->body) + 2) / 2 : 0;
}

static struct hit expected_hit(const struct model_page *pages, const struct model_page *page,
                               const struct query *query)
{
    struct hit hit = {0};
    for (size_t i = 0; i < query->count; i++) {
        double present = 0, found = 0, total_length = 0;
        for (const struct model_page *other = pages; other < pages + PAGES; other++) {
            present += length_of(other) > 0;
            found += frequency_in(other, query->phrases[i].typed) > 0;
            total_length += length_of(other);
        }
        double frequency = frequency_in(page, query->phrases[i].typed);
        hit.phrases |= (frequency > 0) << i;
        hit.score += log(1 + (present - found + 0.5) / (found + 0.5)) * frequency * 2.2 /
                     (frequency + 1.2 * (0.25 + 0.75 * length_of(page) * present / total_length));
    }
    return hit;
}

static void check_ranking(struct index *index, const struct model_page *pages,
                          const struct query *query)
{
    struct ranking all, top;
    HOLDS(rank_pages(index, query, SIZE_MAX, &all) && rank_pages(index, query, 3, &top));
    size_t matching = 0;
    for (size_t i = 0; i < PAGES; i++) {
        bool matches = false;
        for (size_t j = 0; j < query->count; j++)
            matches |= frequency_in(&pages[i], query->phrases[j].typed) > 0;
        matching += matches;
    }
    HOLDS(all.best.count == matching && top.with_all + top.with_some == matching);
    HOLDS(top.best.count == MIN(matching, 3));
    for (size_t i = 0; i < top.best.count; i++)
        HOLDS(top.best.items[i].id == all.best.items[i].id);

    double previous = INFINITY;
    ARRAY_EACH (hit, all.best) {
        struct text url = {0};
        uint64_t number;
        HOLDS(rank_read_page(index, hit, &url, NULL) && slice_to_number(text_slice(&url), &number));
        struct hit expected = expected_hit(pages, &pages[number], query);
        HOLDS(hit->phrases == expected.phrases && fabsf(hit->score - expected.score) < 1e-4);
        double order = 1000.0 * __builtin_popcount(hit->phrases) + hit->score;
        HOLDS(order <= previous);
        previous = order;
        text_free(&url);
    }
    free(all.best.items);
    free(top.best.items);
}

static void check_random_query(struct index *index, struct random *random,
                               const struct model_page *pages)
{
    char phrases[PHRASES][10];
    char *arguments[PHRASES];
    for (size_t i = 0; i < PHRASES; i++)
        write_words(random, arguments[i] = phrases[i], sizeof phrases[i] / 2);
    struct arena arena = {0};
    struct query query;
    HOLDS(!query_parse(arguments, 1 + random_below(random, PHRASES), &arena, &query));
    check_ranking(index, pages, &query);
    arena_free(&arena);
}

TEST_TIMES(the_index_ranks_as_a_scan_of_the_pages_does, 4)
{
    struct random random = {_i};
    struct model_page pages[PAGES] = {0};
    char path[] = "/tmp/evenkeel-index-XXXXXX";
    ck_assert_int_eq(close(mkstemp(path)), 0);
    for (int crawl = 0; crawl < 3; crawl++) {
        struct index *index = index_open_to_write(path);
        ck_assert_ptr_nonnull(index);
        for (int change = 1; change <= 90; change++) {
            change_page(index, &random, pages);
            HOLDS(change % 30 != 0 || index_commit(index));
        }
        /* Neither a reader nor the next crawl sees a change that is not committed. */
        struct model_page dropped[PAGES];
        change_page(index, &random, dropped);
        struct index *reader = index_open_to_read(path);
        ck_assert_ptr_nonnull(reader);
        for (int i = 0; i < 20; i++)
            check_random_query(reader, &random, pages);
        index_close(reader);
        index_close(index);
    }
    ck_assert_int_eq(unlink(path), 0);
}
