/* The acme section, as loaded by schema/acme.c. Any thread may read it. */
#pragma once

#include "config/common.h"

struct acme_config {
    struct section section;
    bool agree_to_terms;
};
