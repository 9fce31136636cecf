#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/events.h"
#include "base/file.h"
#include "daemon/inheritance.h"
#include "daemon/runtime/state.h"
#include "daemon/runtime/state_events.h"

static struct binding **binding_for(struct inheritance *inheritance, const struct address *address)
{
    struct address_search search = address_index_search(&inheritance->by_address, address);
    for (struct binding **binding; (binding = address_search_next(&search));) {
        if (*binding && address_equal(&(*binding)->address, address))
            return binding;
    }
    return NULL;
}

/* The index gets a copy of the address, because a binding moves when it grows. */
static struct binding **add_slot(struct inheritance *inheritance, const struct address *address)
{
    struct binding **slot = &inheritance->bindings.items[inheritance->bindings.count++];
    struct address *copy = arena_take(&inheritance->arena, sizeof *copy);
    if (copy) {
        *copy = *address;
        inheritance->by_address.arena = &inheritance->arena;
        address_index_add(&inheritance->by_address, copy, slot);
    }
    return slot;
}

static void count_socket(const struct words *words UNUSED, void *count)
{
    ++*(size_t *)count;
}

/* getsockname gives each socket's address. The exception is a ":port" bind that fell back to IPv4,
 * so the state marks such binds as "both". */
static void inherit_socket(const struct words *words, void *context)
{
    struct inheritance *inheritance = context;
    int fd = (int)strtol(words->items[0], NULL, 10);
    struct address address = {0};
    socklen_t length = sizeof address.local;
    if (getsockname(fd, &address.any, &length) != 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) != 0) {
        /* An open socket that nobody serves would strand its clients. */
        inheritance->socket_error = errno;
        return;
    }
    if (strcmp(words->items[1], "both") == 0)
        address = (struct address){.v6 = {AF_INET6, .sin6_port = htons(address_port(&address))},
                                   .both_families = true};
    struct binding **binding = binding_for(inheritance, &address);
    if (!binding)
        binding = add_slot(inheritance, &address);
    if (!binding_add_socket(binding, &address, fd) || inheritance->arena.failed)
        inheritance->socket_error = ENOMEM;
}

bool inheritance_receive(struct inheritance *inheritance, struct text *errors)
{
    const char *descriptors = getenv(UPGRADE_VARIABLE);
    if (!descriptors)
        return true;
    char *comma;
    int state_fd = (int)strtol(descriptors, &comma, 10);
    inheritance->report_fd = *comma == ',' ? (int)strtol(comma + 1, NULL, 10) : -1;
    inheritance->is_taking_over = fcntl(inheritance->report_fd, F_SETFD, FD_CLOEXEC) == 0;
    const char *problem =
        inheritance->is_taking_over && file_read_from(state_fd, SIZE_MAX / 2, &inheritance->state)
            ? state_validate(text_slice(&inheritance->state))
            : strerror(errno);
    close(state_fd);
    size_t count = 0;
    if (!problem) {
        inheritance->predecessor = getppid();
        state_restore_events(text_slice(&inheritance->state));
        state_each(text_slice(&inheritance->state), "socket FD FAMILIES", count_socket, &count);
        inheritance->bindings.items = calloc(count + 1, sizeof(struct binding *));
        if (inheritance->bindings.items)
            state_each(text_slice(&inheritance->state), "socket FD FAMILIES", inherit_socket,
                       inheritance);
        int error = inheritance->bindings.items ? inheritance->socket_error : ENOMEM;
        problem = error != 0 ? strerror(error) : NULL;
    }
    if (problem)
        text_printf(errors, "cannot use the old process's state: %s; restart instead\n", problem);
    return !problem;
}

struct binding *inheritance_take(struct inheritance *inheritance, const struct address *address)
{
    struct binding **found = binding_for(inheritance, address);
    if (!found || binding_is_unreachable(*found))
        return NULL;
    struct binding *binding = *found;
    *found = NULL;
    return binding;
}

bool inheritance_overlaps(const struct inheritance *inheritance, const struct address *address)
{
    struct address_search search = address_index_search(&inheritance->by_address, address);
    for (struct binding **binding; (binding = address_search_next(&search));) {
        if (*binding)
            return true;
    }
    return false;
}

/* The old process logs the upgrade, but too late to hand over the event. */
static void keep_upgrade_event(const struct inheritance *inheritance)
{
    struct text message = {0};
    text_printf(&message, UPGRADE_DONE_FORMAT, getpid(), inheritance->predecessor);
    events_keep(clock_wall(), LOG_INFO, ABOUT(EVENT_UPGRADE), slice_trim(text_slice(&message)),
                slice_of(""));
    text_free(&message);
}

void inheritance_finish(struct inheritance *inheritance, const struct text *errors)
{
    ARRAY_EACH (binding, inheritance->bindings) {
        if (*binding && !errors)
            (*binding)->is_handed_over = false; /* the old process will not remove its file */
        binding_close(*binding);
    }
    if (inheritance->is_taking_over) {
        if (!errors)
            keep_upgrade_event(inheritance);
        /* If this fails, the old process sees the end of the pipe and carries on. */
        file_write_to(inheritance->report_fd,
                      errors ? text_slice(errors) : slice_of(UPGRADE_READY));
        close(inheritance->report_fd);
    }
    free(inheritance->bindings.items);
    arena_free(&inheritance->arena);
    text_free(&inheritance->state);
    *inheritance = (struct inheritance){0};
}
