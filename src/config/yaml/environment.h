/* Expands ${NAME} and ${NAME:-default} in values. $${ stands for a plain ${. A name with a dot is a
 * value of a request, which stays in the text and is listed in the node's `values`. One thread at a
 * time. */
#pragma once

#include "config/yaml/tree.h"

/* Expands the variables in the node's text. An unset or malformed variable is reported, and makes
 * the node NODE_INVALID. */
void environment_expand(struct node *node, struct tree *tree, struct problems *problems);
