/* Loads a configuration from memory, for the fuzz targets. */
#pragma once

#include "config/config.h"

/* Reads no file and looks up no name. Returns NULL if the YAML has errors or includes files. */
struct config *config_from(struct slice yaml, struct text *messages);
