#include "base/wildcard.h"

static bool is_same(char a, char b, char (*fold)(char c))
{
    return fold ? fold(a) == fold(b) : a == b;
}

/* On a mismatch, the latest * takes one more byte. */
bool wildcard_matches(struct slice pattern, struct slice name, char (*fold)(char c))
{
    struct slice resume_pattern = {0};
    struct slice resume_name = {0};
    while (pattern.length > 0 || name.length > 0) {
        if (slice_starts_with(pattern, "*")) {
            resume_pattern = pattern = slice_from(pattern, 1);
            resume_name = name;
            if (pattern.length == 0)
                return true;
        } else if (pattern.length > 0 && name.length > 0 &&
                   is_same(pattern.data[0], name.data[0], fold)) {
            pattern = slice_from(pattern, 1);
            name = slice_from(name, 1);
        } else if (resume_name.length > 0) {
            pattern = resume_pattern;
            name = resume_name = slice_from(resume_name, 1);
        } else {
            return false;
        }
    }
    return true;
}
