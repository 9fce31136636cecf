/* Turns tokens into the terms that FTS5 indexes and looks up.
 *
 * The commonest words are a third of all text, and reading all their positions would make a query
 * slow. So a word that is frequent in a page's body is not indexed there as itself. One count term
 * says how often it occurs, which is all that ranking needs. For phrases, each occurrence has two
 * neighbour terms: the word with a short hash of the token before it, and of the token after it. A
 * phrase then reads only the few occurrences that have the right neighbour.
 *
 * A term is spelt as a hash of 56 bits, so nothing that an operator types reaches FTS5's
 * parser. */
#pragma once

#include <sqlite3.h>

#include "base/text.h"

/* The columns of the FTS5 table. A count term's position in its column is the count. */
enum column {
    COLUMN_TITLE,
    COLUMN_BODY,
    COLUMN_COUNTS,
    COLUMN_TOTAL,
};

struct page_terms {
    struct text columns[COLUMN_TOTAL];
    size_t length; /* in tokens */
};

/* Fills a zeroed `terms`. Returns false if memory ran out. */
bool terms_of_page(struct slice title, struct slice text, struct page_terms *terms);
void terms_free(struct page_terms *terms);

/* These two append an FTS5 query. The first matches tokens that stand in a row, except a
 * lone word where it is frequent. The second matches that word's count term. */
void terms_add_phrase_query(struct text *query, const uint64_t *tokens, size_t count);
void terms_add_count_query(struct text *query, uint64_t word);

/* Registers the FTS5 tokenizer "terms", which reads what the functions above write. Returns an
 * SQLite result code. */
int terms_register(fts5_api *fts5);
