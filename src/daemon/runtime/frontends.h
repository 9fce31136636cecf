/* Builds a generation's frontends and compiles their routes, once its pools and limits exist. For
 * the control thread. */
#pragma once

#include "daemon/runtime/runtime.h"

/* Returns false when memory runs out. Call frontends_finish in either case. */
bool frontends_build(struct runtime *runtime, struct generation *generation);
void frontends_finish(struct generation *generation);
