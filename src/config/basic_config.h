/* The settings of an `auth` entry of type basic. Any thread may read them. */
#pragma once

#include "config/common.h"

struct basic_config {
    const char *file;
};
