/* Fuzzes the input of the stats socket. The commands here only repeat their arguments. */
#include "daemon/admin/answer.h"
#include "support/fuzz.h"

static bool repeat(void *context UNUSED, const struct words *arguments, struct text *reply)
{
    ARRAY_EACH (word, *arguments)
        words_add(reply, *word);
    return arguments->count != 1;
}

static const struct admin_command commands[] = {
    {"stats", "", .run = repeat},
    {"stats json", "", .run = repeat},
    {"backend POOL NAME weight N", "", .run = repeat},
    {"cache purge NAME KIND TEXT", "", .run = repeat},
    {"connections close ID", "", .run = repeat},
};
static const struct admin_page pages[] = {{"/metrics", "text/plain", repeat, false}};

static bool serves_name(void *context UNUSED, struct slice name)
{
    return slice_is(name, "status.test");
}

static void check_words_round_trip(struct slice line, struct arena *arena)
{
    struct words words;
    struct words again;
    struct text *written = new_text(arena);
    if (!words_split(line, arena, &words))
        return;
    repeat(NULL, &words, written);
    HOLDS(words_split(text_slice(written), arena, &again) && again.count == words.count);
    for (size_t i = 0; i < words.count; i++)
        HOLDS(strcmp(words.items[i], again.items[i]) == 0);
}

static void check_any_split(const struct admin_api *api, struct slice input, struct arena *arena)
{
    struct text *whole = new_text(arena);
    struct text *split = new_text(arena);
    HOLDS(admin_answer(api, input, true, whole));
    struct cutter cutter = cutter_of(input, arena);
    bool is_answered = false;
    for (struct slice prefix; !is_answered && next_prefix(&cutter, &prefix);) {
        is_answered = admin_answer(api, prefix, false, split);
        HOLDS(is_answered || (split->length == 0 && prefix.length <= 65536));
    }
    HOLDS(is_answered || admin_answer(api, input, true, split));
    /* A long line is refused as a command before its end can show it to be HTTP. */
    HOLDS(slice_equal(text_slice(whole), text_slice(split)) ||
          strstr(text_string(split), "a command is one line of at most"));
}

void fuzz(struct slice input, struct arena *arena)
{
    struct admin_api api = {.pages = {pages, LENGTH_OF(pages)}, .serves_name = serves_name};
    check_any_split(&api, input, arena);
    api.commands.items = commands;
    api.commands.count = LENGTH_OF(commands);
    check_any_split(&api, input, arena);
    check_words_round_trip(slice_split(&input, '\n'), arena);
}
