/* The ACME client. It has a thread of its own, which waits for the disk and signs the requests. It
 * makes one try at a time, under the folder's lock, and stores each step before it takes the next.
 *
 * These functions are for the control thread or a task. Only acme_client_stop waits. */
#pragma once

#include "acme/site.h"

struct acme_client;
struct upstream_context;

/* `worker` sends the requests. A new client has no sites, and is paused. Returns NULL and sets
 * errno on failure. */
struct acme_client *acme_client_start(struct upstream_context *worker);

/* Takes the sites over. NULL stands for none. A try goes on if its site is still among them. */
void acme_client_set_sites(struct acme_client *client, struct acme_sites *sites);

/* A paused client sets its try aside for another process, and still answers its challenges. It only
 * waits for the response that tells a new order's URL. */
void acme_client_set_paused(struct acme_client *client, bool is_paused);

/* Once a paused client is idle, it sends and writes nothing more. */
bool acme_client_is_idle(const struct acme_client *client);

/* Call this while the workers still run. Accepts NULL. */
void acme_client_stop(struct acme_client *client);
