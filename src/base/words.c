#include "base/words.h"

#include <ctype.h>

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

bool words_split(struct slice line, struct arena *arena, struct words *words)
{
    char *out = arena_take(arena, line.length + 1);
    bool is_quoted = false;
    words->count = 0;
    while (out && (line = slice_trim(line)).length > 0) {
        if (words->count == MAX_WORDS)
            return false;
        words->items[words->count++] = out;
        for (; line.length > 0 && (is_quoted || !is_blank(line.data[0]));
             line = slice_from(line, 1)) {
            if (is_quoted && line.data[0] == '\\' && line.length > 1)
                *out++ = (line = slice_from(line, 1)).data[0];
            else if (line.data[0] == '"')
                is_quoted = !is_quoted;
            else
                *out++ = line.data[0];
        }
        *out++ = '\0';
    }
    return out && !is_quoted;
}

void words_add(struct text *line, const char *word)
{
    text_add_string(line, " \"");
    for (; *word; word++) {
        text_add_string(line, *word == '"' || *word == '\\' ? "\\" : "");
        text_add(line, (struct slice){*word == '\n' ? " " : word, 1});
    }
    text_add_string(line, "\"");
}

bool words_match(const struct words *words, const char *pattern, struct words *arguments)
{
    struct slice rest = slice_of(pattern);
    arguments->count = 0;
    ARRAY_EACH (word, *words) {
        struct slice wanted = slice_is(rest, "...") ? rest : slice_split(&rest, ' ');
        if (slice_is(wanted, "...") ||
            (wanted.length > 0 && isupper((unsigned char)wanted.data[0])))
            arguments->items[arguments->count++] = *word;
        else if (wanted.length == 0 || !slice_is(wanted, *word))
            return false;
    }
    return rest.length == 0 || slice_is(rest, "...");
}
