/* Checks the routes that send files. For the loading thread. */
#pragma once

#include "config/setting.h"

/* Also fills in what each route needs to know about the scripts of FastCGI pools. */
void verify_files(struct reader *reader, struct config *config);
