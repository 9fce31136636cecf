/* Fuzzes the parser of access log lines. A JSON object that Jansson reads must give the same
 * strings here. */
#include <jansson.h>

#include "cli/replay/json_fields.h"
#include "cli/replay/logged.h"
#include "support/fuzz.h"

static void compare_with_jansson(struct slice line, struct arena *arena)
{
    json_t *object = json_loadb(line.data, line.length, JSON_REJECT_DUPLICATES, NULL);
    if (json_is_object(object) && !has_byte(line, '\r')) {
        struct json_fields fields = {line, .arena = arena};
        size_t count = 0;
        for (struct slice name, value; json_fields_next(&fields, &name, &value); count++) {
            const json_t *member = json_object_get(object, arena_copy(arena, name));
            HOLDS(member &&
                  (!json_is_string(member) || slice_is(value, json_string_value(member))));
        }
        HOLDS(has_byte(line, '\0') || (fields.is_complete && count == json_object_size(object)));
    }
    json_decref(object);
}

void fuzz(struct slice input, struct arena *arena)
{
    while (input.length > 0) {
        struct slice line = exact_copy(slice_split(&input, '\n'), arena);
        struct logged logged;
        enum line_kind kind = logged_parse(line, arena, &logged);
        HOLDS((kind > LINE_OTHER) == (line_fault(kind) != NULL));
        if (kind == LINE_LOGGED) {
            HOLDS(logged.time >= 0 && logged.status < 1000 && logged.port <= UINT16_MAX);
            HOLDS(logged.method.length > 0 ? logged.target.length > 0 : logged.is_own);
            for (size_t i = 0; i < LOGGED_TEXT_COUNT; i++)
                HOLDS(exact_copy(logged.texts[i], arena).length <= line.length);
        }
        compare_with_jansson(line, arena);
    }
}
