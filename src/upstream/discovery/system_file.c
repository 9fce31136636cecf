#include "upstream/discovery/system_file.h"

#include <errno.h>

#include "base/file.h"

#define MAX_FILE_SIZE (64 << 20)

bool system_file_read(const char *path, struct text *out)
{
    return file_read(path, MAX_FILE_SIZE, out) || errno == ENOENT || errno == EACCES ||
           errno == EPERM || errno == EISDIR;
}

struct slice next_word(struct slice *line)
{
    *line = slice_trim(*line);
    struct slice word = {line->data, slice_length_before(*line, " \t")};
    *line = slice_from(*line, word.length);
    return word;
}
