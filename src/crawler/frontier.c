#include "crawler/frontier.h"

/* SQLite uses the partial index only for a query that has this very condition. */
#define IS_QUEUED "state = 0"
#define SELECT_PAGE "SELECT id, depth, found_on, is_recheck, url FROM crawl_queue "

static void create_table(struct frontier *frontier, size_t max_pages)
{
    frontier->max_pages = max_pages;
    database_run(&frontier->database, NULL,
                 "CREATE TABLE IF NOT EXISTS crawl_queue (id INTEGER PRIMARY KEY, "
                 "url TEXT NOT NULL UNIQUE, depth INTEGER NOT NULL, found_on INTEGER NOT NULL, "
                 "is_recheck INTEGER NOT NULL, state INTEGER NOT NULL DEFAULT 0)",
                 NULL);
    database_run(&frontier->database, NULL,
                 "CREATE INDEX IF NOT EXISTS crawl_order ON crawl_queue (depth) WHERE " IS_QUEUED,
                 NULL);
}

void frontier_open_temporary(struct frontier *frontier, size_t max_pages)
{
    database_open_temporary(&frontier->database);
    create_table(frontier, max_pages);
}

void frontier_open(struct frontier *frontier, sqlite3 *handle, size_t max_pages)
{
    frontier->database.handle = handle;
    create_table(frontier, max_pages);
}

void frontier_close(struct frontier *frontier)
{
    database_close(&frontier->database);
}

void frontier_resume(struct frontier *frontier)
{
    struct database *database = &frontier->database;
    struct sql_row row = {0};
    database_run(database, &row, "SELECT count(*) FROM crawl_queue", NULL);
    frontier->known = row.numbers[0];
    SQL(database, NULL, "UPDATE crawl_queue SET state = 0 WHERE state >= ?",
        SQL_NUMBER(frontier->known < frontier->max_pages ? PAGE_OVERFLOWED : PAGE_NOT_FOUND));
    SQL(database, &row, "SELECT count(*), max(state = ?) FROM crawl_queue WHERE NOT " IS_QUEUED,
        SQL_NUMBER(PAGE_OVERFLOWED));
    frontier->taken = row.numbers[0];
    frontier->has_overflowed = row.numbers[1];
}

void frontier_clear(struct frontier *frontier)
{
    database_run(&frontier->database, NULL, "DELETE FROM crawl_queue", NULL);
}

static bool has_capacity(struct frontier *frontier, size_t count)
{
    frontier->has_overflowed |= count >= frontier->max_pages;
    return count < frontier->max_pages;
}

bool frontier_has(struct frontier *frontier, struct slice url)
{
    return SQL(&frontier->database, NULL,
               "SELECT 1 FROM crawl_queue WHERE url = ? AND NOT is_recheck", SQL_TEXT(url));
}

/* A recheck follows no links. So once a resumed crawl finds a way to its page, the page must be
 * queued afresh. */
static void forget_recheck(struct frontier *frontier, struct slice url)
{
    struct database *database = &frontier->database;
    struct sql_row row = {0};
    if (!SQL(database, &row, "SELECT id, state FROM crawl_queue WHERE url = ? AND is_recheck",
             SQL_TEXT(url)))
        return;
    SQL(database, NULL, "DELETE FROM crawl_queue WHERE id = ?", SQL_NUMBER(row.numbers[0]));
    frontier->known--;
    frontier->taken -= row.numbers[1] != PAGE_QUEUED;
    text_free(&row.text);
}

static void insert(struct frontier *frontier, struct slice url, struct page page)
{
    SQL(&frontier->database, NULL,
        "INSERT INTO crawl_queue (url, depth, found_on, is_recheck) VALUES (?, ?, ?, ?)",
        SQL_TEXT(url), SQL_NUMBER(page.depth), SQL_NUMBER(page.found_on),
        SQL_NUMBER(page.is_recheck));
    frontier->known++;
}

bool frontier_add(struct frontier *frontier, struct slice url, const struct page *found_on)
{
    if (frontier_has(frontier, url))
        return true;
    forget_recheck(frontier, url);
    if (!has_capacity(frontier, frontier->known))
        return false;
    insert(frontier, url,
           found_on ? (struct page){.depth = found_on->depth + 1, .found_on = found_on->id}
                    : (struct page){0});
    return true;
}

void frontier_add_recheck(struct frontier *frontier, struct slice url, unsigned depth)
{
    insert(frontier, url, (struct page){.depth = depth, .is_recheck = true});
}

/* Takes the page in `row`, which SELECT_PAGE has filled if `is_found`. */
static bool take_row(struct frontier *frontier, bool is_found, struct sql_row *row,
                     struct page *page)
{
    if (!is_found || !has_capacity(frontier, frontier->taken)) {
        text_free(&row->text);
        return false;
    }
    text_free(&page->url);
    *page = (struct page){.id = row->numbers[0],
                          .depth = row->numbers[1],
                          .found_on = row->numbers[2],
                          .is_recheck = row->numbers[3],
                          .url = row->text};
    frontier->taken++;
    return true;
}

bool frontier_take(struct frontier *frontier, struct page *page)
{
    struct sql_row row = {0};
    bool is_found =
        database_run(&frontier->database, &row,
                     SELECT_PAGE "WHERE " IS_QUEUED " ORDER BY depth, id LIMIT 1", NULL);
    return take_row(frontier, is_found, &row, page);
}

void frontier_finish(struct frontier *frontier, const struct page *page, enum page_state state)
{
    SQL(&frontier->database, NULL, "UPDATE crawl_queue SET state = ? WHERE id = ?",
        SQL_NUMBER(state), SQL_NUMBER(page->id));
}

bool frontier_redirect(struct frontier *frontier, struct slice url, struct page *page)
{
    struct database *database = &frontier->database;
    forget_recheck(frontier, url);
    if (!frontier_has(frontier, url))
        insert(frontier, url, (struct page){.depth = page->depth, .found_on = page->id});
    SQL(database, NULL, "UPDATE crawl_queue SET depth = min(depth, ?) WHERE url = ? AND " IS_QUEUED,
        SQL_NUMBER(page->depth), SQL_TEXT(url));
    struct sql_row row = {0};
    bool is_found = SQL(database, &row, SELECT_PAGE "WHERE url = ? AND " IS_QUEUED, SQL_TEXT(url));
    return take_row(frontier, is_found, &row, page);
}

struct text frontier_referrer(struct frontier *frontier, const struct page *page)
{
    struct sql_row row = {0};
    SQL(&frontier->database, &row, "SELECT url FROM crawl_queue WHERE id = ?",
        SQL_NUMBER(page->found_on));
    return row.text;
}

bool frontier_is_exhaustive(struct frontier *frontier)
{
    return !SQL(&frontier->database, NULL, "SELECT 1 FROM crawl_queue WHERE state NOT IN (?, ?)",
                SQL_NUMBER(PAGE_DONE), SQL_NUMBER(PAGE_NOT_FOUND));
}

size_t frontier_total(const struct frontier *frontier)
{
    return MIN(frontier->known, frontier->max_pages);
}
