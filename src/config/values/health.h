/* The value types that only the health checks of databases use. Any thread may use them. */
#pragma once

#include "config/setting.h"

extern const struct value_type login_text_type;  /* const char *; NULL if empty */
extern const struct value_type environment_type; /* string_list of NAME=VALUE */
