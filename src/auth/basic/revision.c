#include "auth/basic/revision.h"

/* A line that is cut within its hash already has its name. */
static bool has_whole_line(const struct users *users, struct slice name)
{
    const struct user *user = table_get(&users->by_name, name);
    bool is_last = user && user == &users->items[users->count - 1];
    return user && (user->hash.format || !is_last || !users->is_cut_short);
}

/* An operator may have deleted the last hash, so a file that ends in a colon does not count. */
static bool is_truncation(const struct users *reading, const struct users *in_use)
{
    struct slice start = text_slice(&reading->text);
    return reading->is_cut_short && start.length < in_use->text.length &&
           memcmp(start.data, in_use->text.data, start.length) == 0 &&
           start.data[start.length - 1] != ':';
}

enum revision revision_of(const struct users *reading, const struct users *in_use)
{
    if (slice_equal(text_slice(&reading->text), text_slice(&in_use->text)))
        return REVISION_SAME;
    if (in_use->count == 0 || has_whole_line(reading, in_use->items[in_use->count - 1].name))
        return REVISION_WHOLE;
    return is_truncation(reading, in_use) ? REVISION_TRUNCATED : REVISION_SHORTER;
}
