/* Merges the trees of a main file and its included files. It makes new nodes and changes none,
 * since an alias may share a node with another place. One thread at a time. */
#pragma once

#include "config/yaml/tree.h"

/* `roots` are the files' maps in order, the main file's first. Reports what is set twice. */
const struct node *merge_files(const struct node *const *roots, size_t count, struct arena *arena,
                               struct problems *problems);
