/* Replays access logs through two configurations, for `plan`. Only the main thread may call this.
 */
#pragma once

#include "cli/replay/findings.h"

struct replay_options {
    ARRAY_OF(const char *) paths; /* of the logs, oldest first; "-" is standard input */
    const char *host;             /* for lines that have none; or NULL */
    const char *listener;         /* the same; it must be one of the old file's */
};

/* Returns false, with a sentence in `error`, if a log cannot be read or has nothing to replay. */
bool replay_logs(struct pairs *pairs, const struct replay_options *options,
                 struct findings *findings, struct text *error);
