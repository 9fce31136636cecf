#include "config/yaml/environment.h"

#include <stdlib.h>

#include "unit.h"

/* The new text, or "error: " and the message. */
static void expand(const char *text, struct text *out)
{
    static struct problems problems;
    struct tree tree = {0};
    struct node node = {.kind = NODE_TEXT, .text = text};
    environment_expand(&node, &tree, &problems);
    HOLDS(problems.count == (node.kind == NODE_INVALID));
    if (problems.count > 0)
        text_printf(out, "error: %s", text_string(&problems.items[0].message));
    else
        text_add_string(out, node.text);
    text_free(&problems.items[0].message);
    problems.count = 0;
    arena_free(&tree.arena);
}

static const char *const values[][2] = {
    {"$SET $ {SET} $$", "$SET $ {SET} $$"},
    {"a${SET}b${SET}${SET}", "axbxx"},
    {"${EMPTY}", ""},
    {"${SET:-d}${EMPTY:-e}${UNSET:-f}${UNSET:-}", "xef"},
    {"${UNSET:-a:-b $c}}", "a:-b $c}"},
    {"$${UNSET}${SET}", "${UNSET}x"},
    {"${LOOKS_LIKE_ONE}", "${SET}"},
    {"${DOLLAR}${SET}", "$x"},
    {"${SET}${UNSET}", "error: UNSET is not set"},
    {"${}", "error: this is no variable"},
    {"${SET", "error: this is no variable"},
    {"${SET:-", "error: this is no variable"},
    {"${SET-d}", "error: this is no variable"},
    {"${SET:-${EMPTY}}", "error: a default cannot hold"},
};

TEST_EACH(variables_are_replaced_once, values)
{
    HOLDS(setenv("SET", "x", true) == 0 && setenv("EMPTY", "", true) == 0 &&
          setenv("DOLLAR", "$", true) == 0 && setenv("LOOKS_LIKE_ONE", "${SET}", true) == 0 &&
          unsetenv("UNSET") == 0);
    struct text out = {0};
    const char *expected = values[_i][1];
    expand(values[_i][0], &out);
    if (slice_starts_with(slice_of(expected), "error: ") && out.length > strlen(expected))
        text_truncate(&out, strlen(expected));
    ck_assert_str_eq(text_string(&out), expected);
    text_free(&out);
}

TEST(variables_cannot_grow_a_value_without_bound)
{
    struct text text = {0};
    struct text out = {0};
    for (int i = 0; i < 1000; i++)
        text_add_string(&text, "${LONG}");
    HOLDS(setenv("LONG", text_string(&text), true) == 0);
    expand(text_string(&text), &out);
    ck_assert(strstr(text_string(&out), "over 1 MiB"));
    text_free(&text);
    text_free(&out);
}
