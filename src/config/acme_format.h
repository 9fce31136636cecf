/* Recognises the files of the ACME folder by their heading. Any thread may call this. */
#pragma once

#include "base/file_kind.h"

/* The first line of every file. The file ACME_VERSION_FILE holds only this, for the whole folder.
 */
#define ACME_HEADING "evenkeel-acme 1"
#define ACME_VERSION_FILE "version"

#define ACME_LOCK_FILE "lock" /* is empty */

/* Why a file of this kind must not be used or replaced, worded to follow the file's name. NULL if
 * the file is missing, is evenkeel's own, or cannot be read. */
static inline const char *acme_kind_error(enum file_kind kind)
{
    if (kind == FILE_NEWER)
        return "is from a newer version of evenkeel, and is left as it is; run that version, or "
               "choose another acme.dir";
    if (kind == FILE_FOREIGN || kind == FILE_NOT_REGULAR)
        return "was not written by evenkeel, and is left as it is; move it away, or choose another "
               "acme.dir";
    return NULL;
}
