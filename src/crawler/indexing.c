#include "crawler/indexing.h"

#include "base/hash.h"

/* A commit is costly, but a crawl that is killed loses what came after its last one. */
#define MAX_COMMIT_INTERVAL (2 * SECOND)
#define MAX_SHARE_UNCOMMITTED 8 /* an eighth of the time so far */

static struct database *database_of(struct crawl *crawl)
{
    return &crawl->frontier.database;
}

/* The index has printed its error. It may have lost its transaction, so nothing more is written. */
static void check_index(struct crawl *crawl, bool ok)
{
    crawl->is_abandoned |= !ok;
    crawl->is_index_sound &= ok;
}

static bool can_write(struct crawl *crawl)
{
    return crawl->is_index_sound && !database_has_failed(database_of(crawl));
}

/* crawl_unfinished has a row while crawl_queue belongs to a crawl that has more to do.
 * crawl_sources says from which starting points each indexed page was reached, and how deep. */
static void create_tables(struct database *database)
{
    database_run(database, NULL,
                 "CREATE TABLE IF NOT EXISTS crawl_unfinished (settings INTEGER NOT NULL, "
                 "stopped_at_pages INTEGER NOT NULL)",
                 NULL);
    database_run(database, NULL,
                 "CREATE TABLE IF NOT EXISTS crawl_sources (url TEXT, seeds INTEGER, "
                 "depth INTEGER NOT NULL, PRIMARY KEY (url, seeds)) WITHOUT ROWID",
                 NULL);
}

/* Hashes all that decides which requests a crawl sends. */
static uint64_t hash_settings(const struct crawl *crawl, const struct invocation *invocation)
{
    uint64_t hash = hash_pair(crawl->seeds_hash, crawl->depth);
    if (crawl->fetcher.cache)
        hash = hash_seeded(slice_of(crawl->fetcher.cache), hash);
    ARRAY_EACH (given, invocation->flags) {
        if (strcmp(given->flag->name, "listener") == 0 ||
            strcmp(given->flag->name, "encoding") == 0)
            hash = hash_seeded(slice_of(given->value), hash);
    }
    return hash;
}

/* A crawl that has reached --max-pages starts again, unless that is raised. Otherwise a regular
 * crawl of the first pages of a site would never update them. */
static void resume_or_restart(struct crawl *crawl, uint64_t settings)
{
    struct database *database = database_of(crawl);
    struct sql_row old = {0};
    bool is_unfinished = database_run(
        database, &old, "SELECT settings, stopped_at_pages FROM crawl_unfinished", NULL);
    bool is_same = is_unfinished && (uint64_t)old.numbers[0] == settings;
    if (is_same && crawl->max_pages > (size_t)old.numbers[1]) {
        crawl->is_resumed = true;
        frontier_resume(&crawl->frontier);
        print_error("resuming the crawl in %s, which has done %zu URLs", crawl->index_path,
                    crawl->frontier.taken);
    } else {
        if (is_unfinished && !is_same)
            print_error("starting a new crawl, since the unfinished one in %s had other starting "
                        "points or options",
                        crawl->index_path);
        frontier_clear(&crawl->frontier);
    }
    text_free(&old.text);
    database_run(database, NULL, "DELETE FROM crawl_unfinished", NULL);
    SQL(database, NULL, "INSERT INTO crawl_unfinished VALUES (?, 0)", SQL_NUMBER(settings));
}

void indexing_start(struct crawl *crawl, const struct invocation *invocation)
{
    progress_erase(&crawl->progress);
    struct frontier seeds = crawl->frontier;
    crawl->frontier = (struct frontier){0};
    frontier_open(&crawl->frontier, index_database(crawl->index), crawl->max_pages);
    crawl->is_index_sound = true;
    crawl->began_at = crawl->committed_at = clock_now();
    create_tables(database_of(crawl));
    resume_or_restart(crawl, hash_settings(crawl, invocation));

    crawl->frontier.has_overflowed |= seeds.has_overflowed;
    struct page seed = {0};
    while (frontier_take(&seeds, &seed)) {
        frontier_finish(&seeds, &seed, PAGE_DONE);
        frontier_add(&crawl->frontier, text_slice(&seed.url), NULL);
    }
    if (database_has_failed(&seeds.database))
        crawl_abandon(crawl, text_string(&seeds.database.error));
    text_free(&seed.url);
    frontier_close(&seeds);
}

void indexing_put(struct crawl *crawl, const struct page *page, const struct page_text *text)
{
    struct slice url = text_slice(&page->url);
    if (!can_write(crawl))
        return;
    check_index(crawl, index_put(crawl->index, url, text));
    if (!can_write(crawl))
        return;
    crawl->indexed++;
    SQL(database_of(crawl), NULL, "INSERT OR REPLACE INTO crawl_sources VALUES (?, ?, ?)",
        SQL_TEXT(url), SQL_NUMBER(crawl->seeds_hash), SQL_NUMBER(page->depth));
}

bool indexing_drop(struct crawl *crawl, struct slice url)
{
    if (!can_write(crawl) ||
        !SQL(database_of(crawl), NULL, "SELECT 1 FROM pages WHERE url = ?", SQL_TEXT(url)))
        return false;
    SQL(database_of(crawl), NULL, "DELETE FROM crawl_sources WHERE url = ?", SQL_TEXT(url));
    check_index(crawl, can_write(crawl) && index_delete(crawl->index, url));
    crawl->dropped++;
    return true;
}

static void commit(struct crawl *crawl)
{
    if (can_write(crawl))
        check_index(crawl, index_commit(crawl->index));
    crawl->committed_at = clock_now();
}

void indexing_save(struct crawl *crawl)
{
    nanos now = clock_now();
    if (now - crawl->committed_at >=
        MIN((now - crawl->began_at) / MAX_SHARE_UNCOMMITTED, MAX_COMMIT_INTERVAL))
        commit(crawl);
}

/* Replaces `row` with the next page, by URL, that was reached before but not in this crawl. Its
 * numbers are its depth, and whether a crawl from elsewhere has reached it. */
static bool next_unreached(struct crawl *crawl, struct sql_row *row)
{
    struct sql_row next = {0};
    bool is_found = SQL(
        database_of(crawl), &next,
        "SELECT depth, (SELECT count(*) > 1 FROM crawl_sources WHERE url = own.url), url "
        "FROM crawl_sources AS own WHERE url > ? AND seeds = ? AND depth <= ? "
        "AND url NOT IN (SELECT url FROM crawl_queue) ORDER BY url LIMIT 1",
        SQL_TEXT(text_slice(&row->text)), SQL_NUMBER(crawl->seeds_hash), SQL_NUMBER(crawl->depth));
    text_free(&row->text);
    *row = next;
    return is_found;
}

void indexing_sweep(struct crawl *crawl)
{
    bool saw_everything = !crawl->may_lack_seeds && frontier_is_exhaustive(&crawl->frontier);
    struct sql_row row = {0};
    while (!crawl_has_stopped(crawl) && next_unreached(crawl, &row)) {
        if (saw_everything && !row.numbers[1])
            indexing_drop(crawl, text_slice(&row.text));
        else
            frontier_add_recheck(&crawl->frontier, text_slice(&row.text), row.numbers[0]);
        indexing_save(crawl);
    }
    text_free(&row.text);
}

#define FROM_MOVED_PAGES "FROM crawl_queue WHERE state = ? AND url IN (SELECT url FROM pages) "

/* A site that is down for maintenance may redirect every page to one notice. */
static void drop_moved_pages(struct crawl *crawl)
{
    struct database *database = database_of(crawl);
    struct sql_row row = {0};
    SQL(database, &row, "SELECT count(*) " FROM_MOVED_PAGES, SQL_NUMBER(PAGE_MOVED_FOR_NOW));
    size_t moved = row.numbers[0];
    if (moved > MAX(crawl->read_from_origin, 1)) {
        progress_erase(&crawl->progress);
        print_error("%zu pages redirect temporarily, as if the origin were down, so they stay in "
                    "the index",
                    moved);
        return;
    }
    row.numbers[0] = 0;
    while (can_write(crawl) &&
           SQL(database, &row, "SELECT id, url " FROM_MOVED_PAGES "AND id > ? ORDER BY id LIMIT 1",
               SQL_NUMBER(PAGE_MOVED_FOR_NOW), SQL_NUMBER(row.numbers[0])))
        indexing_drop(crawl, text_slice(&row.text));
    text_free(&row.text);
}

void indexing_finish(struct crawl *crawl)
{
    if (!crawl_has_stopped(crawl))
        drop_moved_pages(crawl);
    if (!crawl_has_stopped(crawl) && crawl->frontier.has_overflowed) {
        SQL(database_of(crawl), NULL, "UPDATE crawl_unfinished SET stopped_at_pages = ?",
            SQL_NUMBER(crawl->max_pages));
    } else if (!crawl_has_stopped(crawl)) {
        database_run(database_of(crawl), NULL, "DELETE FROM crawl_unfinished", NULL);
        frontier_clear(&crawl->frontier);
    }
    commit(crawl);
}
