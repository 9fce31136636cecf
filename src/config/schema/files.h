/* What the table of a route's settings needs for `files` and `accel_redirect`. */
#pragma once

#include "config/schema/schema.h"
#include "config/values/files.h"

extern const struct section_schema files_section;
