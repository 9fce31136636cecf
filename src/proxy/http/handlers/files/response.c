/* The bytes come from a copy in memory, or are read from the open file. They are never lent from
 * the kernel's page cache, as sendfile does: a write to the file would then change bytes that wait
 * in the socket, after the last chance to cut the response short. */
#include "proxy/http/handlers/files/response.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "http/conditions.h"
#include "io/disk_pool.h"
#include "proxy/files/contents.h"
#include "proxy/http/handlers/files/rules.h"

#define MAX_ADDED_FIELDS 8

/* A slow client may leave one piece waiting in the daemon's memory. */
#define MAX_PIECE_SIZE (128 << 10)

struct file_read {
    struct job job;
    struct exchange *exchange;
    struct open_file *file;
    uint64_t offset;
    size_t size;
    bool is_intact; /* the bytes are all there, and are those of the file as it was opened */
    int error;
    char bytes[];
};

void file_response_init(struct file_response *response, struct exchange *exchange,
                        bool may_be_compressed)
{
    *response = (struct file_response){exchange,
                                       {.on_ready = exchange_wake, .owner = exchange},
                                       .may_be_compressed = may_be_compressed};
}

static void add_field(struct http_head *head, const char *name, struct slice value)
{
    http_head_add(head, (struct http_field){slice_of(name), value, .kind = FIELD_OTHER});
}

/* A twin may have the time and the size of its original, so its tag also names its coding. */
static struct slice etag_of(const struct file_lookup *lookup, enum coding coding,
                            struct arena *arena)
{
    struct slice tag = slice_of(lookup->etag);
    if (coding == CODING_IDENTITY)
        return tag;
    tag.length--;
    return ARENA_JOIN(arena, tag, SLICE("-"), slice_of(coding_name(coding)), SLICE("\""));
}

static void describe(struct file_response *response, struct representation representation)
{
    struct arena *arena = exchange_arena(response->exchange);
    struct http_head *head = &response->head;
    const struct file_lookup *lookup = file_ref_lookup(&response->file);
    struct http_date date = http_date_format(time(NULL));

    if (!http_head_find(head, slice_of("Content-Type")))
        add_field(head, "Content-Type",
                  representation.type.length > 0 ? representation.type
                                                 : slice_of("application/octet-stream"));
    add_field(head, "Date", ARENA_JOIN(arena, slice_of(date.string)));
    add_field(head, "Last-Modified", slice_of(representation.original->last_modified.string));
    add_field(head, "ETag", etag_of(lookup, representation.coding, arena));
    add_field(head, "Accept-Ranges", slice_of("bytes"));
    if (representation.has_twins)
        add_field(head, "Vary", slice_of("Accept-Encoding"));
    if (representation.coding != CODING_IDENTITY)
        add_field(head, "Content-Encoding", slice_of(coding_name(representation.coding)));

    http_head_set_status(head, 200);
    head->framing = BODY_SIZED;
    head->content_length = response->end = file_lookup_version(lookup)->size;
}

/* A 304 has the Vary of the 200 that it stands for, which the compress filter cannot work out. */
static void make_not_modified(struct file_response *response)
{
    struct http_head *head = &response->head;
    if (response->may_be_compressed && http_is_worth_compressing(head) &&
        !http_varies_by_coding(head))
        add_field(head, "Vary", slice_of("Accept-Encoding"));
    http_head_remove(head, slice_of("Content-Type"));
    http_head_remove(head, slice_of("Content-Encoding"));
    http_head_remove(head, slice_of("Accept-Ranges"));
    http_head_set_status(head, 304);
    head->framing = BODY_NONE;
    response->end = 0;
}

static void narrow_to_range(struct file_response *response, const struct http_head *request)
{
    struct exchange *exchange = response->exchange;
    struct http_head *head = &response->head;
    uint64_t size = response->end;
    struct byte_range range;
    char value[sizeof "bytes -/" + 3 * sizeof "18446744073709551615"];
    switch (http_range_of(request, head, size, &range)) {
    case RANGE_WHOLE:
        break;
    case RANGE_UNSATISFIABLE:
        snprintf(value, sizeof value, "bytes */%" PRIu64, size);
        exchange_set_error_field(exchange, "Content-Range", slice_of(value));
        exchange_end(exchange, REJECTED_RANGE);
        break;
    case RANGE_PART:
        snprintf(value, sizeof value, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range.start,
                 range.end - 1, size);
        add_field(head, "Content-Range", ARENA_JOIN(exchange_arena(exchange), slice_of(value)));
        http_head_set_status(head, 206);
        head->content_length = range.end - range.start;
        response->position = range.start;
        response->end = range.end;
        break;
    }
}

/* The conditions of any other method were for the backend that named the file. */
void file_response_begin(struct file_response *response, struct representation representation)
{
    struct exchange *exchange = response->exchange;
    const struct http_head *request = &exchange_message(exchange)->head;
    struct http_head *head = &response->head;
    if (!http_head_reserve(head, MAX_ADDED_FIELDS, exchange_arena(exchange))) {
        exchange_end(exchange, REJECTED_RESOURCES);
        return;
    }
    describe(response, representation);

    bool is_get = slice_is(request->method, "GET");
    bool is_head = slice_is(request->method, "HEAD");
    if ((is_get || is_head) && http_precondition_fails(request, head))
        exchange_end(exchange, REJECTED_PRECONDITION);
    else if ((is_get || is_head) && http_is_unmodified(request, head))
        make_not_modified(response);
    else if (is_get)
        narrow_to_range(response, request);
    else if (is_head)
        response->end = 0;

    if (exchange_is_active(exchange) && response->end > 0 &&
        !file_ref_begin_sending(&response->file, exchange_session(exchange), head->status == 200))
        exchange_end(exchange, REJECTED_RESOURCES);
}

/* The head goes with the first bytes, so that a file that cannot be read gets an error page. */
static void deliver(struct file_response *response, struct slice data, bool is_zero_copy)
{
    response->position += data.length;
    struct piece piece = {response->has_sent_head ? NULL : &response->head, data,
                          .is_last = response->position == response->end,
                          .is_zero_copy = is_zero_copy};
    response->has_sent_head = true;
    if (piece.is_last)
        exchange_end(response->exchange, COMPLETED_FILE);
    exchange_deliver(response->exchange, &piece);
}

static size_t next_size(const struct file_response *response, size_t max)
{
    return MIN(response->end - response->position,
               MIN(max, exchange_bytes_per_turn(response->exchange)));
}

/* A piece may be as large as the client's connection can take without a copy. Whether a filter
 * wants the bytes is known only once it has seen the head, so the first piece is large only on a
 * route without filters. */
static size_t max_piece_from_memory(const struct file_response *response)
{
    struct session *session = exchange_session(response->exchange);
    if (!response->has_sent_head && exchange_pipeline(response->exchange)->filters.count > 0)
        return SMALL_FILE_SIZE;
    if (response->end - response->position <= MAX_PIECE_SIZE ||
        exchange_request(response->exchange)->head->is_http2)
        return MAX_PIECE_SIZE;
    return MAX(MAX_PIECE_SIZE, conn_zero_copy_size(session->kind->info(session).conn));
}

static void send_from_memory(struct file_response *response, const struct file_lookup *lookup)
{
    struct slice data = {lookup->bytes + response->position,
                         next_size(response, max_piece_from_memory(response))};
    deliver(response, data, contents_allow_zero_copy(file_lookup_version(lookup)->size));
}

static void run_read(struct job *job)
{
    struct file_read *read = CONTAINER_OF(job, struct file_read, job);
    ssize_t length = file_read_at(read->file->fd, read->bytes, read->size, read->offset);
    read->error = length < 0 ? errno : 0;
    read->is_intact = length == (ssize_t)read->size && open_file_is_intact(read->file, true);
}

static void on_read_done(struct job *job)
{
    exchange_wake(CONTAINER_OF(job, struct file_read, job)->exchange);
}

static void free_read(struct job *job)
{
    struct file_read *read = CONTAINER_OF(job, struct file_read, job);
    open_file_release(read->file);
    free(read);
}

static void start_read(struct file_response *response, struct open_file *file)
{
    static const struct job_kind kind = {run_read, on_read_done, free_read};
    size_t size = next_size(response, MAX_PIECE_SIZE);
    struct file_read *read = malloc(sizeof *read + size);
    if (read) {
        *read = (struct file_read){.exchange = response->exchange,
                                   .file = open_file_retain(file),
                                   .offset = response->position,
                                   .size = size};
        job_init(&read->job, &kind, worker_loop(exchange_worker(response->exchange)));
        if (disk_pool_start(&read->job)) {
            response->read = read;
            return;
        }
        free_read(&read->job);
    }
    exchange_end(response->exchange, REJECTED_RESOURCES);
}

static void take_read(struct file_response *response, const struct file_lookup *lookup)
{
    struct exchange *exchange = response->exchange;
    struct file_read *read = response->read;
    if (read->error != 0)
        exchange_end(exchange, report_read_error(exchange, lookup, read->error));
    else if (!read->is_intact)
        exchange_end(exchange, ABORTED_FILE_CHANGED);
    else
        deliver(response, (struct slice){read->bytes, read->size}, false);
    job_release(&read->job);
    response->read = NULL;
}

/* The file is checked after each read, so a client never gets a byte of another version. */
static void send_from_file(struct file_response *response, struct open_file *file)
{
    char *buffer = exchange_worker(response->exchange)->conns.scratch;
    ssize_t length = file_read_cached(file->fd, buffer, next_size(response, CONN_SCRATCH_SIZE),
                                      response->position);
    if (length > 0 && open_file_is_intact(file, false))
        deliver(response, (struct slice){buffer, length}, false);
    else
        start_read(response, file);
}

enum stage_result file_response_send(struct file_response *response)
{
    struct exchange *exchange = response->exchange;
    uint64_t start = response->position;
    while (exchange_can_deliver(exchange) && (!response->read || response->read->job.is_done)) {
        if (response->position - start >= exchange_bytes_per_turn(exchange)) {
            exchange_yield(exchange);
            break;
        }
        const struct file_lookup *lookup = file_ref_lookup(&response->file);
        if (response->position == response->end)
            deliver(response, slice_of(""), false);
        else if (lookup->bytes)
            send_from_memory(response, lookup);
        else if (response->read)
            take_read(response, lookup);
        else
            send_from_file(response, lookup->file);
    }
    return exchange_is_active(exchange) ? STAGE_WAIT : STAGE_ENDED;
}

void file_response_finish(struct file_response *response)
{
    if (response->read)
        job_release(&response->read->job);
    file_ref_release(&response->file);
}
