#include "cache/disk/object_file.h"

#include <endian.h>

#include "base/hash.h"
#include "http/h2/block.h"
#include "http/syntax.h"

#define HEADING OBJECT_FILE_MAGIC "2\n"
#define V1_HEADING OBJECT_FILE_MAGIC "1\n"

enum number {
    SOURCE,
    STATUS,
    BORN_AT,
    LIFETIME,
    WHILE_REVALIDATING,
    IF_ERROR,
    MAY_BE_STALE,
    TEXT_LENGTHS,
    NUMBER_COUNT = TEXT_LENGTHS + OBJECT_TEXT_COUNT,
};

static uint64_t checksum_of(struct slice header, struct slice body)
{
    return htole64(hash_seeded(body, hash_bytes(header)));
}

void object_file_write(const struct object *object, nanos now, nanos clock_offset,
                       struct text *header, char trailer[OBJECT_FILE_CHECKSUM_SIZE])
{
    struct freshness freshness = object_freshness(object, now);
    uint64_t numbers[NUMBER_COUNT] = {
        [SOURCE] = object->source,
        [STATUS] = object->status,
        [BORN_AT] = freshness.born_at + clock_offset,
        [LIFETIME] = freshness.lifetime,
        [WHILE_REVALIDATING] = freshness.while_revalidating,
        [IF_ERROR] = freshness.if_error,
        [MAY_BE_STALE] = freshness.may_be_stale,
    };
    for (size_t i = 0; i < NUMBER_COUNT; i++)
        numbers[i] =
            htole64(i < TEXT_LENGTHS ? numbers[i] : object_text(object, i - TEXT_LENGTHS).length);
    text_add_string(header, HEADING);
    text_add(header, (struct slice){(const char *)numbers, sizeof numbers});
    for (size_t i = 0; i < OBJECT_TEXT_COUNT; i++)
        text_add(header, object_text(object, i));
    uint64_t checksum = checksum_of(text_slice(header), body_slice(object->body));
    memcpy(trailer, &checksum, sizeof checksum);
}

static bool are_safe_to_send(struct slice fields)
{
    for (struct http_field field; http_block_next(&fields, &field);) {
        if (!http_is_token(field.name) || http_value_length(field.value) != field.value.length ||
            (KIND(field.kind) & (HOP_BY_HOP_KINDS | KIND(FIELD_CONTENT_LENGTH))))
            return false;
    }
    return true;
}

unsigned object_file_read(struct slice file, struct object_draft *draft, struct slice *body)
{
    uint64_t numbers[NUMBER_COUNT];
    unsigned version = slice_starts_with(file, HEADING)      ? 2
                       : slice_starts_with(file, V1_HEADING) ? 1
                                                             : 0;
    if (version == 0 || file.length < strlen(HEADING) + sizeof numbers + OBJECT_FILE_CHECKSUM_SIZE)
        return 0;
    memcpy(numbers, file.data + strlen(HEADING), sizeof numbers);
    for (size_t i = 0; i < NUMBER_COUNT; i++)
        numbers[i] = le64toh(numbers[i]);
    *draft = (struct object_draft){
        .source = numbers[SOURCE],
        .status = numbers[STATUS],
        .freshness = {MAX(-MAX_DELTA_SECONDS * SECOND, (nanos)numbers[BORN_AT]), numbers[LIFETIME],
                      numbers[WHILE_REVALIDATING], numbers[IF_ERROR], numbers[MAY_BE_STALE]}};
    *body = slice_from(file, strlen(HEADING) + sizeof numbers);
    body->length -= OBJECT_FILE_CHECKSUM_SIZE;
    for (size_t i = 0; i < OBJECT_TEXT_COUNT; i++) {
        if (numbers[TEXT_LENGTHS + i] > MIN(body->length, 4 * HTTP_MAX_HEAD))
            return 0;
        draft->texts[i] = (struct slice){body->data, numbers[TEXT_LENGTHS + i]};
        *body = slice_from(*body, draft->texts[i].length);
    }
    uint64_t checksum = checksum_of(slice_between(file.data, body->data), *body);
    bool is_valid = memcmp(body->data + body->length, &checksum, sizeof checksum) == 0 &&
                    numbers[STATUS] >= 200 && numbers[STATUS] <= 999 &&
                    are_safe_to_send(draft->texts[TEXT_FIELDS]);
    return is_valid ? version : 0;
}
