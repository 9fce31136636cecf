/* A circular, intrusive, doubly linked list. An empty head and an unlinked node both point at
 * themselves. One thread at a time may use a list. */
#pragma once

#include <stdbool.h>

struct list {
    struct list *next;
    struct list *previous;
};

/* The loop's body may remove `node`, but no other node. */
#define LIST_EACH(node, head)                                                             \
    for (struct list *node = (head)->next, *node##_next = (node)->next; (node) != (head); \
         (node) = node##_next, node##_next = (node)->next)

static inline void list_init(struct list *list)
{
    list->next = list;
    list->previous = list;
}

static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

static inline bool list_is_linked(const struct list *node)
{
    return node->next != node;
}

static inline void list_append(struct list *head, struct list *node)
{
    node->next = head;
    node->previous = head->previous;
    head->previous->next = node;
    head->previous = node;
}

static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}
