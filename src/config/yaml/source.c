#include "config/yaml/source.h"

#include <errno.h>
#include <stdio.h>

#include "base/file.h"
#include "base/text_file.h"
#include "base/utf8.h"

#define MAX_SOURCE_BYTES ((size_t)SOURCE_MAX_MIB << 20)

bool source_read(struct source *source, const char *path, struct text *error)
{
    *source = (struct source){.path = path};
    if (!file_read(path, MAX_SOURCE_BYTES, &source->text)) {
        if (errno == EFBIG)
            text_printf(error, "the file is larger than %d MiB, the most that is read",
                        SOURCE_MAX_MIB);
        else
            text_printf(error, "cannot read the file: %s", strerror(errno));
        return false;
    }
    const char *fault = text_file_convert(&source->text);
    if (fault)
        text_printf(error, "cannot read the file: %s", fault);
    return !fault;
}

struct slice source_folder(const struct source *source)
{
    const char *slash = strrchr(source->path, '/');
    return slice_between(source->path, slash ? slash + 1 : source->path);
}

struct line_text line_seen_from(struct position here, struct position other)
{
    struct line_text text;
    bool is_elsewhere = other.source && other.source != here.source;
    snprintf(text.string, sizeof text.string, "line %u%s%s", other.line, is_elsewhere ? " of " : "",
             is_elsewhere ? other.source->path : "");
    return text;
}

struct slice source_line(const struct source *source, unsigned number)
{
    struct slice rest = text_slice(&source->text);
    for (; number > 1 && rest.length > 0; number--)
        text_file_take_line(&rest);
    return text_file_take_line(&rest);
}

struct position source_position_at(const struct source *source, size_t offset)
{
    struct slice rest = text_slice(&source->text);
    const char *target = rest.data + MIN(offset, rest.length);
    for (unsigned number = 1;; number++) {
        struct slice line = text_file_take_line(&rest);
        if (target < rest.data || rest.length == 0)
            return (struct position){number, utf8_count(slice_between(line.data, target)) + 1,
                                     source};
    }
}
