/* Builds a generation's frontends, once its pools and limits are there. */
#pragma once

#include "daemon/runtime/runtime.h"

/* False when memory runs out. Even then, finish them. */
bool frontends_build(struct runtime *runtime, struct generation *generation);
void frontends_finish(struct generation *generation);
