/* A queue in which clients take turns, and each client's turns go to its user names in turn. It
 * owns no items. One thread at a time may use a queue. */
#pragma once

#include "base/list.h"
#include "base/table.h"

/* The whole queue, one client in it, or one name of a client. An item is a group of one. */
struct fair_group {
    struct list link;
    struct list members; /* the next to be served is first */
    struct fair_group *parent;
    uint64_t key;
    unsigned count; /* of the items in it, at any depth */
};

struct fair_item {
    struct fair_group group;
};

struct fair_queue {
    struct fair_group all;
    struct table groups; /* the clients and the names, by key */
};

void fair_queue_init(struct fair_queue *queue);

/* The keys must be hashes that a client cannot predict. Returns false when memory runs out. */
bool fair_queue_add(struct fair_queue *queue, struct fair_item *item, uint64_t client,
                    uint64_t name);

/* Does nothing if the item has already left the queue. */
void fair_queue_remove(struct fair_queue *queue, struct fair_item *item);

/* Removes the item whose turn it is. Returns NULL if the queue is empty. */
struct fair_item *fair_queue_take(struct fair_queue *queue);

/* Removes the item to give up when the queue is too long: of the client with the most items, and of
 * its name with the most, the newest. The queue must not be empty. */
struct fair_item *fair_queue_shed(struct fair_queue *queue);
