/* A spool holds a body that is written at one end and read from the other. Its newest bytes are in
 * memory, and the rest are in a temporary file with no name, which only the disk pool touches.
 *
 * It belongs to one worker. It calls `on_ready` when the disk has done something, and never from
 * within the functions below. */
#pragma once

#include <errno.h>

#include "base/text.h"
#include "io/loop.h"
#include "limit/conn_cap.h"

struct spool;

struct spool_options {
    struct loop *loop;
    void (*on_ready)(void *owner);
    void *owner;
    struct conn_cap *descriptors;
    unsigned disk_divisor; /* the file grows while all files fit in disk_size / disk_divisor */
    bool is_read_once;     /* disk space is freed as it is read, so there is no rewinding */
};

/* Returns NULL when memory runs out. */
struct spool *spool_create(struct spool_options options);

/* Accepts NULL. */
void spool_free(struct spool *spool);

/* Starts to move bytes to the file if that is due. Returns whether more may be written now. */
bool spool_make_room(struct spool *spool);

/* Accepts all of the bytes. */
void spool_write(struct spool *spool, struct slice bytes);

/* Returns the next bytes, which are valid until the next call on the spool. Returns none at the
 * end, after a failure, and while they are being fetched from the file. */
struct slice spool_read(struct spool *spool);

/* How many bytes have been written and not yet read. */
uint64_t spool_unread(const struct spool *spool);

void spool_rewind(struct spool *spool);

/* Why the file cannot grow, as an errno, or 0. Nothing is lost by that: the spool has no room until
 * some of it has been read. */
int spool_write_error(const struct spool *spool);

/* Why bytes have been lost, as an errno, or 0. */
int spool_failure(const struct spool *spool);

/* The write error for which disk_size, and not the disk, is to blame. */
#define SPOOL_OVER_BUDGET EOVERFLOW

/* Says what is wrong, and how to mend it, in words for the log. */
void spool_describe_error(int error, struct text *out);
