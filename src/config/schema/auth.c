/* The settings of the entries under `auth`. */
#include "config/schema/basic.h"
#include "config/schema/jwt.h"

/* clang-format off */

#define OWNER struct auth_config
static const struct setting auth_settings[] = {
    SETTING(type, CHOICE("basic", "forward", "jwt"), .required = true,
            .help = "How a client signs in: basic, forward or jwt"),
    SETTING_AT(pass_authorization, passes_authorization, .type = &flag_type,
            .help = "Whether backends get the Authorization header; by default, unless the type "
                    "is basic"),
    BASIC_SETTINGS,
    SETTING_AT(pool, forward.pool, .type = &reference_type,
            .help = "The pool of the service that is asked about each request"),
    SETTING_AT(path, forward.path, .type = &url_path_type, .default_text = "/",
            .help = "What the service is asked for"),
    SETTING_AT(copy_headers, forward.copy_headers, LIST_OF(header_name_type),
            .help = "The headers of the service's answer that backends get"),
    SETTING_AT(user_header, forward.user_header, LIST_OF(header_name_type),
            .help = "The header of the service's answer that names the user"),
    SETTING_AT(sign_in, forward.sign_in, .type = &redirect_url_type, .is_template = true,
            .help = "Where a browser is sent when the service answers 401"),
    SETTING_AT(timeout, forward.timeout, DURATION(MILLISECOND), .default_text = "10s",
            .help = "Time that the service may take to answer"),
    JWT_SETTINGS,
};
SECTION(auth, .noun = "auth entry");
#undef OWNER

/* clang-format on */
