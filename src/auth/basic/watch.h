/* Keeps the users of one `auth` entry up to date with its file, which a disk thread looks at four
 * times a second. For the control thread and its tasks, except for users_watch_current. */
#pragma once

#include "config/config.h"
#include "io/loop.h"

struct users_watch;

/* Returns NULL when memory runs out. */
struct users_watch *users_watch_create(unsigned workers);
struct users_watch *users_watch_retain(struct users_watch *watch);
/* The watch must have been stopped before its last release. */
void users_watch_release(struct users_watch *watch);

/* Whether the watch is running, and on that file. */
bool users_watch_follows(const struct users_watch *watch, const char *path);

/* Uses the file as the configuration read it, unless the watch has read it since. `entry` must
 * stay in memory until the next call of one of these two. */
void users_watch_start(struct users_watch *watch, const struct auth_config *entry,
                       struct loop *control);
void users_watch_stop(struct users_watch *watch);

/* For that worker, which may use the result until it calls this again. It takes a lock only after
 * a change. Returns NULL while the file is gone, unreadable or not an htpasswd file. */
struct users *users_watch_current(struct users_watch *watch, unsigned worker);
