#include "config/fastcgi_config.h"

static bool ends_with(struct slice name, struct slice ending)
{
    return ending.length > 0 && name.length >= ending.length &&
           slice_equal_any_case(slice_from(name, name.length - ending.length), ending);
}

/* The extension of a file, or its whole name if it has none. */
static struct slice ending_of(struct slice path)
{
    size_t start = path.length;
    while (start > 0 && path.data[start - 1] != '/') {
        if (path.data[--start] == '.')
            break;
    }
    return start == 0 ? path : slice_from(path, start);
}

bool fastcgi_names_script(const struct fastcgi_config *fastcgi, struct slice path)
{
    while (path.length > 0) {
        struct slice name = slice_split(&path, '/');
        ARRAY_EACH (extension, fastcgi->extensions) {
            if (ends_with(name, *extension))
                return true;
        }
        if (ends_with(name, ending_of(fastcgi->script)) ||
            ends_with(name, ending_of(fastcgi->index)))
            return true;
    }
    return false;
}
