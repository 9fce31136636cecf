/* The value types of `files` and `accel_redirect`, each with the C type that it fills. The types
 * are constant, so any thread may use them. */
#pragma once

#include "config/values/values.h"

extern const struct value_type root_type;            /* const char * */
extern const struct value_type index_type;           /* struct slice */
extern const struct value_type file_in_root_type;    /* struct slice */
extern const struct value_type name_prefix_type;     /* struct slice */
extern const struct value_type cache_control_type;   /* struct slice */
extern const struct value_type media_types_type;     /* media_type_list */
extern const struct value_type accel_locations_type; /* accel_location_list */
