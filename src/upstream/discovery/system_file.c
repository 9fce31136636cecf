#include "upstream/discovery/system_file.h"

#include <errno.h>

#include "base/file.h"

#define LARGEST_FILE (64 << 20)

bool system_file_read(const char *path, struct text *out)
{
    return file_read(path, LARGEST_FILE, out) || errno == ENOENT || errno == EACCES ||
           errno == EPERM || errno == EISDIR;
}

struct slice take_word(struct slice *line)
{
    *line = slice_trim(*line);
    struct slice word = {line->data, slice_length_before(*line, " \t")};
    *line = slice_from(*line, word.length);
    return word;
}
