/* The hooks with which the daemon and `evenkeel check` load a configuration. Any thread. */
#pragma once

#include "config/config.h"

extern const struct config_hooks serving_hooks;
