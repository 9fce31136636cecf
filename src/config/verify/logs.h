/* Checks the rules between the settings of the two logs. For the loading thread. */
#pragma once

#include "config/setting.h"

void verify_logs(struct reader *reader, const struct config *config);
