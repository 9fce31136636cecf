/* The value types of a pool's `fastcgi` section. They are constant, so any thread may use them. */
#pragma once

#include "config/setting.h"

extern const struct value_type fastcgi_root_type;      /* struct slice */
extern const struct value_type fastcgi_script_type;    /* struct slice */
extern const struct value_type fastcgi_folder_type;    /* struct slice */
extern const struct value_type fastcgi_index_type;     /* struct slice */
extern const struct value_type fastcgi_extension_type; /* struct slice */
extern const struct value_type fastcgi_params_type;    /* fastcgi_param_list */
