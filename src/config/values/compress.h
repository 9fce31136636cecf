/* The value type of `compress`. It is constant, so any thread may use it. */
#pragma once

#include "config/setting.h"

/* Fills a struct compress_config. The setting's `choices` are the words that may stand alone. */
extern const struct value_type compress_type;
