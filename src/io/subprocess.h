/* Runs a program, with no shell, in a process group of its own. A thread starts the program and
 * waits for it, so that a slow disk never holds up the owner's loop. Only that loop's thread may
 * use a subprocess.
 *
 * The program gets /dev/null as its input, a pipe for its output and errors, and no other
 * descriptor. It has no signal blocked or ignored, and no ambient capability. When it exits, what
 * is left of its group is killed. */
#pragma once

#include <limits.h>

#include "base/slice.h"
#include "io/loop.h"

#define DESCRIPTORS_PER_SUBPROCESS 2

struct subprocess;

struct subprocess_result {
    int error;               /* why the program could not be run, or 0 */
    int status;              /* as from waitpid */
    struct slice first_line; /* the start of the first line of output that is not blank */
};

/* Called on the owner's loop once the program has been reaped. The subprocess is then freed. */
typedef void subprocess_callback(void *context, const struct subprocess_result *result);

/* Copies both lists, which end with NULL. Returns NULL if memory or threads have run out. */
struct subprocess *subprocess_start(struct loop *owner, const char *const *arguments,
                                    const char *const *environment, subprocess_callback *on_exit,
                                    void *context);

/* Kills the whole process group. `on_exit` is still called. */
void subprocess_kill(struct subprocess *process);

/* For a loop that is about to stop. Kills the group, and waits until `deadline` at most for the
 * program to be reaped. `on_exit` is not called. */
void subprocess_abandon(struct subprocess *process, nanos deadline);

/* The folders in which a program is looked for, if its name has no slash. Any thread may call these
 * two. */
const char *subprocess_search_path(void);

/* Finds the executable file that a name stands for. Returns false and sets errno if there is none.
 */
bool subprocess_find_program(const char *name, char path[PATH_MAX]);
