/* FTS5's own bm25() knows nothing of count terms, and looks up each page's length on its own. So
 * FTS5 only lists the pages of one phrase at a time, and the scores are added up here. */
#include "crawler/search/rank.h"

#include <endian.h>
#include <math.h>
#include <stdlib.h>

#include "cli/command.h"
#include "crawler/search/index_internal.h"
#include "crawler/search/terms.h"

#define BM25_K1 1.2f
#define BM25_B 0.75f
#define TITLE_WEIGHT 5 /* a word in the title counts as this many in the body */

struct scored_page {
    struct hit hit;
    uint32_t length;
    uint32_t frequency; /* of the phrase that is being looked up */
};

struct scorer {
    struct index *index;
    ARRAY_OF(struct scored_page) pages; /* all of them, in the order of ids */
    uint64_t total_length;
    size_t next;  /* the page that a look-up has reached */
    size_t found; /* how many pages have the phrase */
};

/* Adds the pages of one row of `lengths`. */
static bool load_block(struct scorer *scorer, uint64_t block, struct slice entries)
{
    if (entries.length != LENGTHS_BLOCK_SIZE)
        return index_fail_as_damaged(scorer->index);
    void *grown = reallocarray(scorer->pages.items, scorer->pages.count + LENGTHS_PER_BLOCK,
                               sizeof(struct scored_page));
    if (!grown)
        return print_error("out of memory");
    scorer->pages.items = grown;
    for (size_t i = 0; i < LENGTHS_PER_BLOCK; i++) {
        uint32_t entry;
        memcpy(&entry, entries.data + i * sizeof entry, sizeof entry);
        if (entry == 0)
            continue;
        uint32_t length = le32toh(entry) - 1;
        scorer->pages.items[scorer->pages.count++] =
            (struct scored_page){.hit.id = block * LENGTHS_PER_BLOCK + i, .length = length};
        scorer->total_length += length;
    }
    return true;
}

static bool load_pages(struct scorer *scorer)
{
    sqlite3_stmt *rows = index_statement(scorer->index, "SELECT block, entries FROM lengths");
    if (!rows)
        return false;
    int result;
    while ((result = sqlite3_step(rows)) == SQLITE_ROW) {
        if (!load_block(scorer, sqlite3_column_int64(rows, 0), index_column(rows, 1)))
            return false;
    }
    return result == SQLITE_DONE || index_fail(scorer->index);
}

/* Called for each page that has the phrase, in the order of ids. */
static int count_occurrences(const Fts5ExtensionApi *api, Fts5Context *match, void *context)
{
    struct scorer *scorer = context;
    int64_t id = api->xRowid(match);
    while (scorer->next < scorer->pages.count && scorer->pages.items[scorer->next].hit.id < id)
        scorer->next++;
    /* A removed page can leave terms behind if a newer ICU splits its text in another way. */
    if (scorer->next == scorer->pages.count || scorer->pages.items[scorer->next].hit.id != id)
        return SQLITE_OK;

    struct scored_page *page = &scorer->pages.items[scorer->next];
    Fts5PhraseIter occurrences;
    int column;
    int position;
    int result = api->xPhraseFirst(match, 0, &occurrences, &column, &position);
    scorer->found += page->frequency == 0;
    for (; result == SQLITE_OK && column >= 0;
         api->xPhraseNext(match, &occurrences, &column, &position))
        page->frequency += column == COLUMN_TITLE  ? TITLE_WEIGHT
                           : column == COLUMN_BODY ? 1
                                                   : position;
    return result;
}

/* The SQL function tally(terms), which returns whether the look-up is over. For a word, its first
 * call visits every match, which is much quicker than a call for each. That would repeat the search
 * for the first match, which for a phrase can be most of the work. */
static void tally(const Fts5ExtensionApi *api, Fts5Context *match, sqlite3_context *call,
                  int count UNUSED, sqlite3_value **arguments UNUSED)
{
    struct scorer *scorer = api->xUserData(match);
    bool is_word = api->xPhraseSize(match, 0) == 1;
    int result = is_word ? api->xQueryPhrase(match, 0, scorer, count_occurrences)
                         : count_occurrences(api, match, scorer);
    sqlite3_result_int(call, is_word);
    if (result != SQLITE_OK)
        sqlite3_result_error_code(call, result);
}

/* Runs an FTS5 query, and empties its text. */
static bool look_up(struct scorer *scorer, struct text *query)
{
    sqlite3_stmt *statement =
        index_statement(scorer->index, "SELECT 1 FROM terms WHERE terms MATCH ?1 AND tally(terms)");
    if (!statement)
        return false;
    if (query->failed)
        return print_error("out of memory");
    scorer->next = 0;
    sqlite3_bind_text(statement, 1, query->data, query->length, SQLITE_STATIC);
    int result = sqlite3_step(statement);
    bool is_done = result == SQLITE_ROW || result == SQLITE_DONE || index_fail(scorer->index);
    sqlite3_reset(statement);
    text_clear(query);
    return is_done;
}

static bool score_phrase(struct scorer *scorer, const struct phrase *phrase, uint32_t bit)
{
    struct text query = {0};
    scorer->found = 0;
    terms_add_phrase_query(&query, phrase->tokens.items, phrase->tokens.count);
    bool is_done = look_up(scorer, &query);
    if (is_done && phrase->tokens.count == 1) {
        terms_add_count_query(&query, phrase->tokens.items[0]);
        is_done = look_up(scorer, &query);
    }
    text_free(&query);

    /* Lucene's form of the inverse document frequency, which is never negative. */
    float rarity = log1p((scorer->pages.count - scorer->found + 0.5) / (scorer->found + 0.5));
    float average_length = (float)MAX(scorer->total_length, 1) / MAX(scorer->pages.count, 1);
    ARRAY_EACH (page, scorer->pages) {
        if (page->frequency == 0)
            continue;
        float saturation = BM25_K1 * (1 - BM25_B + BM25_B * page->length / average_length);
        page->hit.score +=
            rarity * page->frequency * (BM25_K1 + 1) / (page->frequency + saturation);
        page->hit.phrases |= bit;
        page->frequency = 0;
    }
    return is_done;
}

static int compare_hits(const void *first, const void *second)
{
    const struct hit *a = first;
    const struct hit *b = second;
    int more_phrases = __builtin_popcount(b->phrases) - __builtin_popcount(a->phrases);
    if (more_phrases != 0)
        return more_phrases;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

static void keep_best(struct ranking *ranking, size_t most)
{
    qsort(ranking->best.items, ranking->best.count, sizeof(struct hit), compare_hits);
    ranking->best.count = MIN(ranking->best.count, most);
}

/* Sorting every hit would take as long as finding them. So the list is cut back whenever it has
 * doubled, and after that a hit must beat the last one that was kept. */
static bool collect_hits(const struct scorer *scorer, const struct query *query, size_t most,
                         struct ranking *ranking)
{
    most = MAX(MIN(most, scorer->pages.count), 1);
    ranking->best.items = calloc(2 * most, sizeof(struct hit));
    if (!ranking->best.items)
        return print_error("out of memory");
    const struct hit *last_kept = NULL;
    ARRAY_EACH (page, scorer->pages) {
        if (page->hit.phrases == 0)
            continue;
        if ((size_t)__builtin_popcount(page->hit.phrases) == query->count)
            ranking->with_all++;
        else
            ranking->with_some++;
        if (last_kept && compare_hits(&page->hit, last_kept) > 0)
            continue;
        ranking->best.items[ranking->best.count++] = page->hit;
        if (ranking->best.count == 2 * most) {
            keep_best(ranking, most);
            last_kept = &ranking->best.items[most - 1];
        }
    }
    keep_best(ranking, most);
    return true;
}

bool rank_pages(struct index *index, const struct query *query, size_t most,
                struct ranking *ranking)
{
    struct scorer scorer = {.index = index};
    if (index->fts5->xCreateFunction(index->fts5, "tally", &scorer, tally, NULL) != SQLITE_OK)
        return print_error("out of memory");
    bool is_done = load_pages(&scorer);
    for (size_t i = 0; i < query->count && is_done; i++)
        is_done = score_phrase(&scorer, &query->phrases[i], UINT32_C(1) << i);
    *ranking = (struct ranking){.indexed = scorer.pages.count};
    is_done = is_done && collect_hits(&scorer, query, most, ranking);
    free(scorer.pages.items);
    return is_done;
}

bool rank_read_page(struct index *index, const struct hit *hit, struct text *url,
                    struct page_text *page)
{
    sqlite3_stmt *row = index_statement_for(
        index,
        page ? "SELECT url, title, body FROM pages JOIN texts USING (id) WHERE id = ?1"
             : "SELECT url FROM pages WHERE id = ?1",
        hit->id);
    if (!row)
        return false;
    int result = sqlite3_step(row);
    if (result != SQLITE_ROW)
        return result == SQLITE_DONE ? index_fail_as_damaged(index) : index_fail(index);
    text_add(url, index_column(row, 0));
    return !page || index_read_text(index, row, 1, page);
}
