/* The settings of applications. */
#include "config/schema/schema.h"

/* clang-format off */

#define OWNER struct application_config
static const struct setting application_settings[] = {
    SETTING(key_sha256, LIST_OF(digest_type), .required = true, .secret = true,
            .help = "The SHA-256 of its key, or of two during a rotation"),
    SETTING(paths, LIST_OF(allowed_path_type),
            .help = "The paths that the application may call, with or without a method; by "
                    "default, all"),
    SETTING(limits, LIST_OF(reference_type),
            .help = "Limits that apply beside the listener's and the route's"),
    SETTING(priority, CHOICE("low", "normal", "high", "inherit"), .default_text = "inherit",
            .help = "Who is served first when a pool is full; by default, as on the route"),
};
SECTION(application, .noun = "application");
#undef OWNER

/* clang-format on */
