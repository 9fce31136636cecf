/* The settings for buffering bodies. */
#include "config/schema/schema.h"

/* clang-format off */

#define HOW_TO_DISABLE .how_to_disable = "write {request: off, response: off}"

#define OWNER struct buffer_config
static const struct setting listener_buffer_settings[] = {
    SETTING(request, CHOICE("off", "small", "all"), .default_text = "small",
            .help = "Which request bodies are gathered before a backend is chosen"),
    SETTING(response, CHOICE("off", "all"), .default_text = "off",
            .help = "Whether responses are read ahead of a slow client"),
};
SECTION(listener_buffer, .noun = "buffer section", HOW_TO_DISABLE);

static const struct setting route_buffer_settings[] = {
    SETTING(request, CHOICE("off", "small", "all", "inherit"), .default_text = "inherit",
            .help = "Which request bodies are gathered; by default, as on the listener"),
    SETTING(response, CHOICE("off", "all", "inherit"), .default_text = "inherit",
            .help = "Whether responses are read ahead; by default, as on the listener"),
};
SECTION(route_buffer, .noun = "buffer section", HOW_TO_DISABLE);
#undef OWNER

#define OWNER struct buffers_config
static const struct setting buffers_settings[] = {
    SETTING(size, .type = &size_type, .min = 0, .max = 1LL << 42, .default_text = "128MiB",
            .help = "The memory that all buffered bodies may take"),
    SETTING(disk_size, .type = &size_type, .min = 0, .max = 1LL << 50, .default_text = "16GiB",
            .help = "The most that their temporary files may hold"),
    SETTING(dir, .type = &folder_type,
            .help = "The folder for those files; by default, $TMPDIR or /var/tmp"),
};
SECTION(buffers, .noun = "buffers section");
#undef OWNER

/* clang-format on */
