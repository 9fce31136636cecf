/* Checks the settings of the health checks for databases, and fills in their defaults. It is a part
 * of verify_health, on the loading thread. */
#pragma once

#include "config/setting.h"

void verify_database_check(struct reader *reader, struct pool_config *pool);
