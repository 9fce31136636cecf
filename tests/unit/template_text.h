/* Compiles a template from its text, as a file's reader would, but with no checks of the names. */
#pragma once

#include "base/scan.h"
#include "route/template.h"

static inline const struct template *template_of(const char *text, enum template_place place,
                                                 struct arena *arena)
{
    struct template_part storage[2 * TEMPLATE_MAX_VALUES + 1];
    template_parts parts = {storage, 0};
    for (struct slice rest = slice_of(text);;) {
        bool has_value = strstr(rest.data, "${");
        parts.items[parts.count++] = (struct template_part){.text = scan_past(&rest, "${")};
        if (!has_value)
            break;
        struct slice inside = scan_past(&rest, "}");
        struct value value = value_parse(arena_copy(arena, scan_past(&inside, ":-")));
        parts.items[parts.count++] = (struct template_part){value, inside, IN_TEXT};
    }
    const char *problem;
    return template_compile(parts, place, arena, &problem);
}
