/* Decides whether a new reading of an htpasswd file replaces the users in use. htpasswd and many
 * editors empty the file and then fill it again, so a reading may be only the start of the file.
 * It does no I/O, and any thread may call it. */
#pragma once

#include "auth/basic/htpasswd/users.h"

enum revision {
    REVISION_SAME,
    REVISION_WHOLE,
    REVISION_SHORTER,   /* users are gone from the end; either removed, or not yet written */
    REVISION_TRUNCATED, /* it ends within a line, and has no edit that ignoring it would lose */
};

enum revision revision_of(const struct users *reading, const struct users *in_use);
