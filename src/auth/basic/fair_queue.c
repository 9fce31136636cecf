#include "auth/basic/fair_queue.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/macros.h"

#define GROUP_AT(node) CONTAINER_OF(node, struct fair_group, link)

static struct slice key_slice(const uint64_t *key)
{
    return (struct slice){(const char *)key, sizeof *key};
}

static void init_group(struct fair_group *group, struct fair_group *parent, uint64_t key)
{
    *group = (struct fair_group){.parent = parent, .key = key};
    list_init(&group->members);
    if (parent)
        list_append(&parent->members, &group->link);
}

void fair_queue_init(struct fair_queue *queue)
{
    queue->groups = (struct table){0};
    init_group(&queue->all, NULL, 0);
}

/* Frees the group if it is empty, and then its parents likewise. An empty queue holds no memory. */
static void prune(struct fair_queue *queue, struct fair_group *group)
{
    while (group && group != &queue->all && list_is_empty(&group->members)) {
        struct fair_group *parent = group->parent;
        table_remove(&queue->groups, key_slice(&group->key));
        if (queue->groups.count == 0)
            table_free(&queue->groups);
        list_remove(&group->link);
        free(group);
        group = parent;
    }
}

static struct fair_group *find_or_add(struct fair_queue *queue, struct fair_group *parent,
                                      uint64_t key)
{
    struct fair_group *group = table_get(&queue->groups, key_slice(&key));
    if (group)
        return group;
    if ((group = malloc(sizeof *group))) {
        init_group(group, parent, key);
        if (table_put(&queue->groups, key_slice(&group->key), group))
            return group;
    }
    prune(queue, group ? group : parent);
    return NULL;
}

bool fair_queue_add(struct fair_queue *queue, struct fair_item *item, uint64_t client,
                    uint64_t name)
{
    struct fair_group *parent = find_or_add(queue, &queue->all, client);
    if (!parent || !(parent = find_or_add(queue, parent, hash_pair(client, name))))
        return false;
    init_group(&item->group, parent, 0);
    for (struct fair_group *group = &item->group; group; group = group->parent)
        group->count++;
    return true;
}

void fair_queue_remove(struct fair_queue *queue, struct fair_item *item)
{
    struct fair_group *parent = item->group.parent;
    if (!parent)
        return;
    for (struct fair_group *group = &item->group; group; group = group->parent)
        group->count--;
    list_remove(&item->group.link);
    item->group.parent = NULL;
    prune(queue, parent);
}

/* Descends from the whole queue to an item, and removes that. */
static struct fair_item *remove_chosen(struct fair_queue *queue,
                                       struct fair_group *(*choose)(struct fair_group *parent))
{
    struct fair_group *name = choose(choose(&queue->all));
    struct fair_item *item = CONTAINER_OF(choose(name), struct fair_item, group);
    fair_queue_remove(queue, item);
    return item;
}

static struct fair_group *next_in_turn(struct fair_group *parent)
{
    struct list *first = parent->members.next;
    list_remove(first);
    list_append(&parent->members, first);
    return GROUP_AT(first);
}

struct fair_item *fair_queue_take(struct fair_queue *queue)
{
    return queue->all.count > 0 ? remove_chosen(queue, next_in_turn) : NULL;
}

static struct fair_group *last_of_largest(struct fair_group *parent)
{
    struct fair_group *largest = GROUP_AT(parent->members.previous);
    if (parent->parent && parent->parent->parent)
        return largest; /* the members of a name are single items */
    LIST_EACH (node, &parent->members) {
        if (GROUP_AT(node)->count >= largest->count)
            largest = GROUP_AT(node);
    }
    return largest;
}

struct fair_item *fair_queue_shed(struct fair_queue *queue)
{
    return remove_chosen(queue, last_of_largest);
}
