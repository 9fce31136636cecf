/* The helpers that the files of this folder share. verify.h declares them. */
#include "config/verify/verify.h"

struct position position_of(const struct section *section, const char *key)
{
    const struct node *value = node_get(section->node, key);
    return (value ? value : section->node)->position;
}

void *find_or_insert(struct reader *reader, struct table *seen, const char *key, void *value)
{
    void *earlier = table_get(seen, slice_of(key));
    if (!earlier && !table_put(seen, slice_of(key), value))
        reader->arena->failed = true;
    return earlier;
}

void refuse_if_set(struct reader *reader, const struct section *section, const char *key,
                   const char *why)
{
    if (is_key_set(section, key))
        report_error(reader->problems, position_of(section, key), "%s %s", key, why);
}

void verify_redirect_status(struct reader *reader, const struct section *section, unsigned status)
{
    if (status > 303 && status < 307)
        report_error(reader->problems, position_of(section, "status"),
                     "%u is not a redirect; use 301, 302, 303, 307 or 308", status);
}
