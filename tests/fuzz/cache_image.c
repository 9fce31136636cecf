/* Fuzzes the file of a cached object. The input is first given a valid checksum. */
#include <endian.h>

#include "base/hash.h"
#include "cache/disk/object_file.h"
#include "support/heads.h"

#define NOW (1800000000 * SECOND)

/* The checksum depends on where the body starts. A first parse finds that offset before it
 * fails. */
static struct slice seal(struct slice input, struct arena *arena)
{
    uint64_t checksum = 0;
    struct slice file =
        exact_copy(ARENA_JOIN(arena, input, {(char *)&checksum, sizeof checksum}), arena);
    struct object_draft draft;
    struct slice body = {file.data, 0};
    object_file_read(file, &draft, &body);
    checksum = htole64(hash_seeded(body, hash_bytes(slice_between(file.data, body.data))));
    memcpy((char *)file.data + input.length, &checksum, sizeof checksum);
    return file;
}

static void check_is_written_the_same(const struct object *object, const struct object_draft *draft,
                                      struct arena *arena)
{
    struct text *file = new_text(arena);
    object_file_write_header(object, NOW, 0, file);
    uint64_t checksum = object_file_checksum(text_slice(file), body_slice(object->body));
    text_add(file, body_slice(object->body));
    text_add(file, (struct slice){(char *)&checksum, sizeof checksum});
    struct object_draft again;
    struct slice body;
    HOLDS(object_file_read(text_slice(file), &again, &body));
    HOLDS(slice_equal(body, body_slice(object->body)) && again.status == draft->status);
    HOLDS(again.source == draft->source && again.freshness.born_at == draft->freshness.born_at &&
          again.freshness.lifetime == draft->freshness.lifetime);
    for (size_t i = 0; i < OBJECT_TEXT_COUNT; i++)
        HOLDS(slice_equal(again.texts[i], draft->texts[i]));
}

static void use(const struct object *object, struct arena *arena)
{
    struct http_parsed parsed;
    object_read_head(object, &parsed);
    check_head_round_trip(&parsed.head,
                          http_status_has_body(object->status) ? BODY_CHUNKED : BODY_NONE, arena);
    struct directives wishes = directives_parse(&(struct http_head){0}, "Cache-Control");
    policy_usability(&object->freshness, &wishes, NOW);
    policy_covers_error(&object->freshness, NOW);
}

void fuzz(struct slice input, struct arena *arena)
{
    struct object_draft draft;
    struct slice body;
    object_file_read(input, &draft, &body);
    if (!object_file_read(seal(input, arena), &draft, &body))
        return;
    struct record owner = {0};
    struct budget budget = {.owner = &owner};
    struct object *object = object_create(&budget, &draft);
    if (!object)
        return;
    object->body = body_create(&budget, body.length);
    HOLDS(object->body);
    memcpy(object->body->bytes, body.data, object->body->length = body.length);
    use(object, arena);
    check_is_written_the_same(object, &draft, arena);
    object_release(object);
    HOLDS(budget.used == 0);
}
