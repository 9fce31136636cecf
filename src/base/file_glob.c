#include "base/file_glob.h"

#include <errno.h>

#include "base/text.h"

static int is_fatal(const char *path UNUSED, int error)
{
    return error != ENOENT && error != ENOTDIR;
}

bool glob_below(struct slice folder, const char *pattern, glob_t *found)
{
    struct text whole = {0};
    for (size_t i = 0; i < folder.length; i++) {
        text_add_string(&whole, is_one_of(folder.data[i], "*?[\\") ? "\\" : "");
        text_add(&whole, (struct slice){folder.data + i, 1});
    }
    text_add_string(&whole, pattern);
    *found = (glob_t){0};
    int status = whole.failed ? GLOB_NOSPACE : glob(text_string(&whole), 0, is_fatal, found);
    text_free(&whole);
    return status == 0 || status == GLOB_NOMATCH;
}
