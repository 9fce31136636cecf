/* The value types of an `auth` entry of type jwt. They are constant, so any thread may use them. */
#pragma once

#include "config/setting.h"

extern const struct value_type key_file_type;           /* struct jwt_key_file */
extern const struct value_type claim_requirements_type; /* claim_requirement_list */
