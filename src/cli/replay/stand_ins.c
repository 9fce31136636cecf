#include "cli/replay/stand_ins.h"

#include "base/hash.h"

static struct stand_in stand_in_for(struct slice bytes)
{
    struct stand_in stand_in = {"~0123456789abcdef~"};
    write_hex(hash_bytes(bytes), stand_in.string + 1);
    return stand_in;
}

struct stand_in stand_in_for_regex(const struct regex_pattern *regex)
{
    return stand_in_for(slice_of(regex->text));
}

/* Options such as (*UTF) must stay at the start of the pattern. */
static bool add_alternatives(const named_regex_list *list, struct arena *arena)
{
    struct text pattern = {0};
    struct text error = {0};
    bool ok = true;
    ARRAY_EACH (item, *list) {
        const char *text = item->regex.text;
        size_t options = 0;
        while (strncmp(text + options, "(*", 2) == 0) {
            size_t length =
                2 + strspn(text + options + 2, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_=0123456789");
            if (text[options + length] != ')')
                break;
            options += length + 1;
        }
        text_clear(&pattern);
        text_printf(&pattern, "%.*s^(?:~\\w+~)*%s|%s", (int)options, text,
                    stand_in_for_regex(&item->regex).string, text + options);
        const struct regex *regex = regex_compile(text_string(&pattern), arena, &error);
        ok &= !pattern.failed;
        if (regex) /* or else the pattern is at a limit of size, and gets no stand-in */
            item->regex.compiled = regex;
    }
    text_free(&pattern);
    text_free(&error);
    return ok;
}

bool stand_ins_add(struct config *config, stand_in_keys *keys)
{
    bool ok = true;
    ARRAY_EACH (listener, config->listeners) {
        ARRAY_EACH (route, listener->routes) {
            ok &= add_alternatives(&route->match.rule.header_regexes, &config->arena) &&
                  add_alternatives(&route->match.rule.cookie_regexes, &config->arena);
        }
    }

    size_t count = 0;
    ARRAY_EACH (application, config->applications)
        count += application->key_sha256.count;
    if (!ARENA_ARRAY(&config->arena, *keys, count + 1))
        return false;
    ARRAY_EACH (application, config->applications) {
        ARRAY_EACH (digest, application->key_sha256) {
            struct stand_in text = stand_in_for(digest_slice(digest));
            keys->items[keys->count++] = (struct stand_in_key){text, application};
            *digest = digest_of(slice_of(text.string));
        }
    }
    return ok && !config->arena.failed;
}
