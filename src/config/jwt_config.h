/* The settings of an `auth` entry of type jwt. Any thread may read them. */
#pragma once

#include "config/common.h"

struct jwt_config {
    const char *issuer;
};
