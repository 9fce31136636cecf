/* Counts what a replay finds, in bounded memory: groups of requests that change alike, and notes on
 * what the log cannot tell. Only the main thread may call these. */
#pragma once

#include "base/json.h"
#include "cli/replay/change.h"

#define EXAMPLES_PER_GROUP 2

/* Its texts are masked, and cut to fit a line. */
struct example {
    struct log_position position;
    struct ip client;
    struct slice method;
    struct slice host;
    struct slice target;
    struct slice details[SIDES];
};

struct group {
    struct change change; /* if there were too many groups, the sides are empty */
    uint64_t count;
    size_t order; /* in which the groups were begun */
    struct example examples[EXAMPLES_PER_GROUP];
    size_t example_count;
};

enum note_kind {
    NOTE_ASSUMED,    /* the results rest on an assumption */
    NOTE_UNKNOWN,    /* something may change that the replay cannot see */
    NOTE_SKIPPED,    /* lines that were understood, but not replayed */
    NOTE_UNREADABLE, /* lines that were not understood */
};

struct note {
    enum note_kind kind;
    struct slice text;
    uint64_t count; /* of the lines that it is about; 0 if it is about the log as a whole */
    struct log_position first;
};

/* Use findings_init. If memory runs out, the arena is marked as failed. */
struct findings {
    uint64_t replayed;
    uint64_t counted_twice; /* in a certain group, and in one that a limit may refuse */
    ARRAY_OF(struct group *) groups;
    ARRAY_OF(struct note) notes;
    struct table groups_by_key;
    struct table notes_by_text;
    parameter_names hidden_names; /* of both files */
    struct text scratch;
    struct arena arena;
};

void findings_init(struct findings *findings, const struct config *const configs[SIDES]);
void findings_free(struct findings *findings);

void findings_add(struct findings *findings, const struct change *change,
                  const struct logged *logged);

/* Counts a line under the note with this text. `position` is NULL for a note about the whole log.
 */
PRINTF_LIKE(4)
void findings_note(struct findings *findings, enum note_kind kind,
                   const struct log_position *position, const char *format, ...);

/* Puts the groups that do not depend on the unknown first, and each kind from the largest down. */
void findings_sort(struct findings *findings);

/* report.c */
void findings_as_text(const struct findings *findings, struct text *out);
void findings_as_json(const struct findings *findings, const char *key, struct json_writer *json);
