/* ${NAME} and ${NAME:-default} in values. $${ stands for a plain ${. */
#pragma once

#include "config/yaml/tree.h"

/* Replaces the node's text. What cannot be replaced is reported, and makes the node faulty. */
void environment_expand(struct node *node, struct tree *tree, struct problems *problems);
