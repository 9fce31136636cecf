/* Turns a URL's path into the name of a file under a root, and says which names must not be served.
 * A name is relative to the root. Any thread may call these. */
#pragma once

#include "base/arena.h"
#include "base/macros.h"

/* Decodes a path that starts with a slash. The root's own name is empty, and a final slash is kept.
 * Returns false if the path can name no file: it is too long, or hides a slash or a control
 * character in an escape. Dot segments are kept, and count as hidden. */
bool file_name_from_path(struct slice path, struct slice *name, struct arena *arena);

/* Whether some segment other than .well-known starts with a dot. */
bool file_name_is_hidden(struct slice name);

/* The same for the name that symlinks have led to. That may pass through the folders in which
 * Kubernetes keeps a volume's files, such as ..data and ..2026_01_31_12_00_00.123. */
bool file_name_is_hidden_target(struct slice name);

/* Whether the file may hold the source of a script with this ending, such as ".php". That is so in
 * any case, and for copies such as a.php.gz, a.php.bak and a.php~, but not for a.php.png. */
bool file_name_is_script(struct slice name, struct slice ending);

/* The extension of a file with its dot, or the last segment if that has no dot. */
struct slice file_name_ending(struct slice name);

/* Escapes a normalised path, so that a browser reads it as that path on the same host. */
struct slice path_for_location(struct slice normal, struct arena *arena);
