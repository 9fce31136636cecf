/* The few macros that every folder uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/param.h> /* MIN and MAX */

#define CACHE_LINE 64
#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define LOAD_RELAXED(atomic) atomic_load_explicit(&(atomic), memory_order_relaxed)
#define STORE_RELAXED(atomic, value) atomic_store_explicit(&(atomic), value, memory_order_relaxed)

#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#define ARRAY_OF(type) \
    struct {           \
        type *items;   \
        size_t count;  \
    }

/* Walks anything that has `items` and `count`. */
#define ARRAY_EACH(item, array)                                                              \
    for (__auto_type item = (array).items; (item) && (item) < (array).items + (array).count; \
         (item)++)

/* -1, 0 or 1, as qsort wants. Each argument is evaluated twice. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
