#include "upstream/pool/signature.h"

#include <ctype.h>

#include "base/hash.h"

/* A segment of this length with a digit in it is taken for an id, such as a UUID or a hash. */
#define MIN_ID_LENGTH 16

static uint64_t hash_segment(struct slice segment, uint64_t seed)
{
    char rest[MIN_ID_LENGTH];
    size_t length = 0;
    for (size_t i = 0; i < segment.length; i++) {
        bool is_digit = isdigit((unsigned char)segment.data[i]);
        if (is_digit && segment.length >= MIN_ID_LENGTH)
            return hash_pair(seed, 0);
        if (!is_digit && segment.length < MIN_ID_LENGTH)
            rest[length++] = segment.data[i];
    }
    bool has_no_digit = segment.length >= MIN_ID_LENGTH || length == segment.length;
    return has_no_digit ? hash_seeded(segment, seed)
                        : hash_seeded((struct slice){rest, length}, ~seed);
}

struct request_signature request_signature_of(const struct request *request, const void *peer_group)
{
    uint64_t method = hash_seeded(request->head->method, (uintptr_t)peer_group);
    uint64_t pattern = method;
    for (struct slice rest = request->path; rest.length > 0;)
        pattern = hash_segment(slice_split(&rest, '/'), pattern);
    return (struct request_signature){
        hash_seeded(request->target, hash_seeded(request->host, ~method)) | 1, pattern | 1};
}
