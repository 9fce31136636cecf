/* Fuzzes the loading of the configuration file. */
#include "config/diff.h"
#include "support/configs.h"
#include "support/fuzz.h"

void fuzz(struct slice input, struct arena *arena)
{
    struct text *messages = new_text(arena);
    struct config *config = config_from(input, messages);
    HOLDS(config || messages->length > 0);
    HOLDS(!has_byte(text_slice(messages), '\0') && !has_byte(text_slice(messages), '\x1b'));
    if (!config)
        return;
    struct config *again = config_from(input, messages);
    struct text *changes = new_text(arena);
    HOLDS(again);
    config_diff(config, again, changes);
    HOLDS(changes->length == 0);
    config_release(again);

    struct config *other =
        config_from(slice_of("pools: {app: {backends: ['127.0.0.1:1']}}"), messages);
    HOLDS(other);
    config_diff(config, other, changes);
    config_diff(other, config, changes);
    config_release(other);
    config_release(config);
}
