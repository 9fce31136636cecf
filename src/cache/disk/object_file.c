#include "cache/disk/object_file.h"

#include <endian.h>

#include "base/hash.h"
#include "cache/slicing.h"
#include "http/h2/block.h"
#include "http/syntax.h"

#define HEADING OBJECT_FILE_MAGIC "2\n"
#define V1_HEADING OBJECT_FILE_MAGIC "1\n"

#define TEXTS_START (sizeof HEADING - 1 + NUMBER_COUNT * sizeof(uint64_t))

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

uint64_t object_file_checksum(struct slice header, struct slice body)
{
    return htole64(hash_seeded(body, hash_bytes(header)));
}

void object_file_write_header(const struct object *object, nanos now, nanos clock_offset,
                              struct text *header)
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

/* Returns the file's version, or 0. */
static unsigned read_numbers(struct slice start, uint64_t numbers[NUMBER_COUNT])
{
    unsigned version = slice_starts_with(start, HEADING)      ? 2
                       : slice_starts_with(start, V1_HEADING) ? 1
                                                              : 0;
    if (version == 0 || start.length < TEXTS_START)
        return 0;
    memcpy(numbers, start.data + strlen(HEADING), NUMBER_COUNT * sizeof *numbers);
    for (size_t i = 0; i < NUMBER_COUNT; i++) {
        numbers[i] = le64toh(numbers[i]);
        if (i >= TEXT_LENGTHS && numbers[i] > 4 * HTTP_MAX_HEAD)
            return 0;
    }
    return version;
}

size_t object_file_header_size(struct slice start)
{
    uint64_t numbers[NUMBER_COUNT];
    if (read_numbers(start, numbers) == 0)
        return 0;
    size_t size = TEXTS_START;
    for (size_t i = TEXT_LENGTHS; i < NUMBER_COUNT; i++)
        size += numbers[i];
    return size;
}

unsigned object_file_read_header(struct slice header, struct object_draft *draft)
{
    uint64_t numbers[NUMBER_COUNT];
    unsigned version = read_numbers(header, numbers);
    if (version == 0 || header.length < object_file_header_size(header))
        return 0;
    *draft = (struct object_draft){
        .source = numbers[SOURCE],
        .status = numbers[STATUS],
        .freshness = {MAX(-MAX_DELTA_SECONDS * SECOND, (nanos)numbers[BORN_AT]), numbers[LIFETIME],
                      numbers[WHILE_REVALIDATING], numbers[IF_ERROR], numbers[MAY_BE_STALE]}};
    struct slice rest = slice_from(header, TEXTS_START);
    for (size_t i = 0; i < OBJECT_TEXT_COUNT; i++) {
        draft->texts[i] = (struct slice){rest.data, numbers[TEXT_LENGTHS + i]};
        rest = slice_from(rest, draft->texts[i].length);
    }
    struct slice fields = draft->texts[TEXT_FIELDS];
    bool is_valid = numbers[STATUS] >= 200 && numbers[STATUS] <= 999 && are_safe_to_send(fields) &&
                    (draft->status != SLICED_STATUS || slicing_unpack(fields).length > 0);
    return is_valid ? version : 0;
}

unsigned object_file_read(struct slice file, struct object_draft *draft, struct slice *body)
{
    struct slice header = {file.data, object_file_header_size(file)};
    if (header.length == 0 || file.length < header.length + OBJECT_FILE_CHECKSUM_SIZE)
        return 0;
    *body = slice_from(file, header.length);
    body->length -= OBJECT_FILE_CHECKSUM_SIZE;
    uint64_t checksum = object_file_checksum(header, *body);
    return memcmp(body->data + body->length, &checksum, sizeof checksum) == 0
               ? object_file_read_header(header, draft)
               : 0;
}
