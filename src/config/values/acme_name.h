/* The value type for a name that ACME is to get a certificate for. Any thread may use it. */
#pragma once

#include "config/setting.h"

extern const struct value_type acme_name_type; /* const char *, in lower case with no final dot */
