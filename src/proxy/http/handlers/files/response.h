/* Answers a request with a file that has been found: evaluates its conditions and its Range, and
 * sends the bytes. For the client's worker. */
#pragma once

#include "proxy/files/file_cache.h"
#include "proxy/http/stage.h"

struct file_response {
    struct exchange *exchange;
    struct file_ref file;
    struct http_head head; /* its status is 0 until the response has begun */
    bool has_sent_head;
    bool may_be_compressed; /* the route has the compress filter */
    uint64_t position;
    uint64_t end;
    struct file_read *read; /* the job that is reading at `position`, or NULL */
};

struct representation {
    struct slice type;  /* empty if it is not known; a Content-Type in the head comes first */
    enum coding coding; /* of the bytes in `file` */
    bool has_twins;
    const struct file_lookup *original; /* the same as `file`, unless that is a twin */
};

void file_response_init(struct file_response *response, struct exchange *exchange,
                        bool may_be_compressed);

/* `file` holds a regular file. The caller may have put fields of its own in `head`. This may end
 * the exchange. */
void file_response_begin(struct file_response *response, struct representation representation);

/* Sends as much as the client takes in this turn. */
enum stage_result file_response_send(struct file_response *response);

void file_response_finish(struct file_response *response);
