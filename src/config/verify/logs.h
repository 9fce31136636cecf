/* Checks the rules between the settings of the two logs, and compiles the access log's template.
 * For the loading thread. */
#pragma once

#include "config/setting.h"

void verify_logs(struct reader *reader, struct config *config);
