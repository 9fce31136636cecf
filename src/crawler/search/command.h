/* `evenkeel search`: prints the pages of an index that have some words. */
#pragma once

#include "cli/command.h"

enum exit_status search_command(const struct invocation *invocation);
