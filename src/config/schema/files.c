/* The settings of a route that serves files. */
#include "config/schema/files.h"

/* clang-format off */

#define OWNER struct files_config
static const struct setting files_settings[] = {
    SETTING_AT(root, roots, LIST_OF(root_type), .required = true,
            .help = "The folder to which the request's path is appended, or several to try in order"),
    SETTING(strip, .type = &name_prefix_type,
            .help = "A prefix of the path that is no part of the file's name"),
    SETTING(index, LIST_OF(index_type), .default_text = "index.html",
            .help = "The files to try for a path that ends in a slash; [] for none"),
    SETTING(fallback, .type = &file_in_root_type,
            .help = "The file to send for a page that is missing, in a single-page application"),
    SETTING(cache_control, .type = &cache_control_type,
            .help = "The Cache-Control of the files, other than the fallback"),
    SETTING(precompressed, .type = &flag_type, .default_text = "true",
            .help = "Whether NAME.zst, NAME.br or NAME.gz is sent to clients that accept it"),
    SETTING(types, .type = &media_types_type,
            .help = "Media types by extension, which come before the built-in ones"),
};
SECTION(files, .noun = "files section", .shorthand = "root", .is_switch = true,
        .how_to_disable = "remove it");
#undef OWNER

/* clang-format on */
