#include "buffer/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "buffer/budget.h"
#include "io/disk_pool.h"

/* How much is written to the file or read from it at a time, and how much while memory is short. */
#define BATCH_SIZE (256 << 10)
#define SMALL_BATCH_SIZE (16 << 10)

#define MAX_READ_SIZE (64 << 10)

/* A run of the spool's bytes that is in memory. */
struct extent {
    uint64_t offset;
    struct text bytes;
};

/* One write or read. A spool has at most one under way, so its file needs no lock. */
struct transfer {
    struct job job;
    struct spool *spool;
    struct extent extent;
    size_t size;
    bool is_read;
    uint64_t discard_to; /* the file's bytes before this offset are no longer needed */
    int error;
};

struct spool {
    struct spool_options options;
    struct extent tail;   /* the newest bytes; all before them are in the file, or on their way */
    struct extent window; /* what was last read from the file */
    uint64_t position;    /* of the reader */
    struct transfer *transfer;
    size_t memory_counted;
    bool has_descriptor; /* one is reserved */
    bool is_abandoned;   /* spool_free has left the rest of its work to the transfer */
    int write_error;
    int failure;

    /* While a transfer is under way, these belong to the disk pool. */
    int fd;
    uint64_t disk_reserved;
    uint64_t discarded;
    struct job closing;
};

/* The functions from here to count_memory may run in the disk pool. */

/* If the file system cannot make holes, the space stays counted until the file is closed. */
static void discard(struct spool *spool, uint64_t end)
{
    uint64_t size = end - spool->discarded;
    if (size < BATCH_SIZE || !file_punch_hole(spool->fd, spool->discarded, size))
        return;
    spool->discarded = end;
    spool->disk_reserved -= size;
    budget_release_disk(size);
}

static bool open_file(struct spool *spool)
{
    struct budget_folder folder = budget_folder();
    spool->fd = file_open_unnamed(folder.path);
    if (spool->fd < 0 && errno == ENOENT && (mkdir(folder.path, 0700) == 0 || errno == EEXIST))
        spool->fd = file_open_unnamed(folder.path);
    return spool->fd >= 0;
}

static int write_extent(struct spool *spool, const struct extent *extent)
{
    size_t size = extent->bytes.length;
    uint64_t used = budget_usage().disk;
    if (!budget_reserve_disk(size, spool->options.disk_divisor))
        return SPOOL_OVER_BUDGET;
    if ((spool->fd >= 0 || open_file(spool)) && file_system_has_room(spool->fd, used, size) &&
        lseek(spool->fd, (off_t)extent->offset, SEEK_SET) >= 0 &&
        file_write_to(spool->fd, text_slice(&extent->bytes))) {
        spool->disk_reserved += size;
        return 0;
    }
    budget_release_disk(size);
    return errno;
}

static int read_extent(const struct spool *spool, struct extent *extent, size_t size)
{
    if (!text_reserve(&extent->bytes, size))
        return ENOMEM;
    ssize_t length = pread(spool->fd, extent->bytes.data, size, (off_t)extent->offset);
    if (length <= 0)
        return length < 0 ? errno : EIO;
    extent->bytes.length = length;
    return 0;
}

static void run_transfer(struct job *job)
{
    struct transfer *transfer = (struct transfer *)job;
    discard(transfer->spool, transfer->discard_to);
    transfer->error = transfer->is_read
                          ? read_extent(transfer->spool, &transfer->extent, transfer->size)
                          : write_extent(transfer->spool, &transfer->extent);
}

static void close_file(struct job *job)
{
    struct spool *spool = CONTAINER_OF(job, struct spool, closing);
    close(spool->fd);
    budget_release_disk(spool->disk_reserved);
}

static void free_closed(struct job *job)
{
    free(CONTAINER_OF(job, struct spool, closing));
}

/* Closing a large file that has no name can take the file system a long time. */
static void destroy(struct spool *spool)
{
    static const struct job_kind closing_kind = {.run = close_file, .free = free_closed};
    if (spool->fd >= 0)
        disk_pool_run_detached(&spool->closing, &closing_kind);
    else
        free(spool);
}

static void free_transfer(struct job *job)
{
    struct transfer *transfer = (struct transfer *)job;
    if (transfer->spool->is_abandoned)
        destroy(transfer->spool);
    text_free(&transfer->extent.bytes);
    free(transfer);
}

static void count_memory(struct spool *spool)
{
    size_t size = spool->tail.bytes.length + spool->window.bytes.length +
                  (spool->transfer ? spool->transfer->size : 0);
    budget_count_memory((ssize_t)(size - spool->memory_counted));
    spool->memory_counted = size;
}

static struct extent take_extent(struct extent *from)
{
    struct extent extent = *from;
    *from = (struct extent){.offset = extent.offset + extent.bytes.length};
    return extent;
}

/* Puts the bytes of a write that failed back in front of the tail. */
static void undo_write(struct spool *spool, struct extent *extent, int error)
{
    text_add(&extent->bytes, text_slice(&spool->tail.bytes));
    text_free(&spool->tail.bytes);
    spool->tail = take_extent(extent);
    spool->write_error = error;
    if (spool->tail.bytes.failed)
        spool->failure = ENOMEM;
}

static void conclude(struct spool *spool, struct transfer *transfer)
{
    if (!transfer->is_read && transfer->error != 0) {
        undo_write(spool, &transfer->extent, transfer->error);
    } else if (transfer->error != 0) {
        spool->failure = transfer->error;
    } else if (transfer->is_read) {
        text_free(&spool->window.bytes);
        spool->window = take_extent(&transfer->extent);
        spool->write_error = 0; /* reading frees space, so a write is worth trying again */
    }
    spool->transfer = NULL;
    count_memory(spool);
}

static void on_transfer_done(struct job *job)
{
    struct spool *spool = ((struct transfer *)job)->spool;
    conclude(spool, (struct transfer *)job);
    job_release(job);
    spool->options.on_ready(spool->options.owner);
}

static const struct job_kind transfer_kind = {run_transfer, on_transfer_done, free_transfer};

/* Reads `read_size` bytes at the reader's position or, if that is 0, writes the tail. */
static void start_transfer(struct spool *spool, size_t read_size)
{
    struct transfer *transfer = malloc(sizeof *transfer);
    if (!transfer) {
        spool->failure = ENOMEM;
        return;
    }
    *transfer = (struct transfer){
        .spool = spool,
        .size = read_size > 0 ? read_size : spool->tail.bytes.length,
        .is_read = read_size > 0,
        .discard_to = spool->options.is_read_once ? MIN(spool->position, spool->tail.offset) : 0,
    };
    transfer->extent =
        read_size > 0 ? (struct extent){.offset = spool->position} : take_extent(&spool->tail);
    spool->transfer = transfer;
    count_memory(spool);

    job_init(&transfer->job, &transfer_kind, spool->options.loop);
    if (!disk_pool_start(&transfer->job)) {
        transfer->error = EAGAIN;
        conclude(spool, transfer);
        free_transfer(&transfer->job);
    }
}

struct spool *spool_create(struct spool_options options)
{
    struct spool *spool = malloc(sizeof *spool);
    if (spool)
        *spool = (struct spool){.options = options, .fd = -1};
    return spool;
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    text_free(&spool->tail.bytes);
    text_free(&spool->window.bytes);
    budget_count_memory(-(ssize_t)spool->memory_counted);
    if (spool->has_descriptor)
        conn_cap_release_fd(spool->options.descriptors);
    spool->is_abandoned = true;
    if (spool->transfer)
        job_release(&spool->transfer->job);
    else
        destroy(spool);
}

static size_t batch_size(void)
{
    return budget_has_memory() ? BATCH_SIZE : SMALL_BATCH_SIZE;
}

/* Drops the part of the tail that has been read. The rest takes over its offsets. */
static void shift_tail(struct spool *spool)
{
    struct text *bytes = &spool->tail.bytes;
    struct slice unread = slice_from(text_slice(bytes), spool->position - spool->tail.offset);
    memmove(bytes->data, unread.data, unread.length);
    text_truncate(bytes, unread.length);
    spool->position = spool->tail.offset;
    count_memory(spool);
}

bool spool_make_room(struct spool *spool)
{
    size_t batch = batch_size();
    if (spool->options.is_read_once && spool->tail.bytes.length >= batch &&
        spool->position > spool->tail.offset)
        shift_tail(spool);
    if (spool->tail.bytes.length >= batch && !spool->transfer && spool->write_error == 0 &&
        spool->failure == 0) {
        spool->has_descriptor =
            spool->has_descriptor || conn_cap_reserve_fd(spool->options.descriptors);
        if (spool->has_descriptor)
            start_transfer(spool, 0);
        else
            spool->write_error = EMFILE;
    }

    /* The bytes that are being written count too, since they come back if the write fails. */
    size_t length = spool->tail.bytes.length;
    size_t in_transit = spool->transfer && !spool->transfer->is_read ? spool->transfer->size : 0;
    return length < batch && length + in_transit < 2 * batch && spool->failure == 0;
}

void spool_write(struct spool *spool, struct slice bytes)
{
    text_add(&spool->tail.bytes, bytes);
    if (spool->tail.bytes.failed)
        spool->failure = ENOMEM;
    count_memory(spool);
}

static bool holds(const struct extent *extent, uint64_t position)
{
    return position >= extent->offset && position - extent->offset < extent->bytes.length;
}

struct slice spool_read(struct spool *spool)
{
    uint64_t position = spool->position;
    if (spool->failure != 0)
        return slice_of("");

    const struct extent *extent = holds(&spool->window, position) ? &spool->window : &spool->tail;
    if (extent == &spool->tail && spool->window.bytes.length > 0) {
        text_free(&spool->window.bytes);
        count_memory(spool);
    }
    if (position < extent->offset) {
        if (!spool->transfer)
            start_transfer(spool, MIN(batch_size(), spool->tail.offset - position));
        return slice_of("");
    }

    struct slice bytes = slice_from(text_slice(&extent->bytes), position - extent->offset);
    bytes.length = MIN(bytes.length, MAX_READ_SIZE);
    spool->position += bytes.length;
    return bytes;
}

uint64_t spool_unread(const struct spool *spool)
{
    return spool->tail.offset + spool->tail.bytes.length - spool->position;
}

void spool_rewind(struct spool *spool)
{
    spool->position = 0;
}

int spool_write_error(const struct spool *spool)
{
    return spool->write_error;
}

int spool_failure(const struct spool *spool)
{
    return spool->failure;
}

void spool_describe_error(int error, struct text *out)
{
    if (error == SPOOL_OVER_BUDGET)
        text_add_string(out, "the temporary files are full; raise buffers.disk_size");
    else if (error == EMFILE)
        text_add_string(out, "no file descriptor is free; raise the limit on open files");
    else
        text_printf(out, "a temporary file in %s failed: %s; repair that, or change buffers.dir",
                    budget_folder().path, strerror(error));
}
