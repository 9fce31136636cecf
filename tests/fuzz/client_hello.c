/* Fuzzes the parser that finds the server name in a ClientHello. */
#include "io/tls/client_hello.h"

#include "support/fuzz.h"

#define RECORD_HEAD_SIZE 5

/* A ClientHello that came in one record must parse the same when it is split over many. */
static void check_any_records(struct slice input, const char *name, struct arena *arena)
{
    const unsigned char *bytes = (const unsigned char *)input.data;
    if (input.length - RECORD_HEAD_SIZE > (size_t)(bytes[3] << 8 | bytes[4]))
        return;
    struct text *records = new_text(arena);
    struct cutter cutter = cutter_of(slice_from(input, RECORD_HEAD_SIZE), arena);
    for (struct slice piece; next_piece(&cutter, &piece);) {
        char head[RECORD_HEAD_SIZE] = {22, 3, 1, (char)(piece.length >> 8), (char)piece.length};
        text_add(records, (struct slice){head, sizeof head});
        text_add(records, piece);
    }
    struct server_name again;
    if (records->length < HELLO_MAX_LENGTH)
        HOLDS(client_hello_parse(text_slice(records), &again) == HELLO_COMPLETE &&
              strcmp(again.string, name) == 0);
}

void fuzz(struct slice input, struct arena *arena)
{
    struct server_name name;
    enum hello_status status = client_hello_parse(input, &name);
    HOLDS(status != HELLO_INCOMPLETE || input.length < HELLO_MAX_LENGTH);
    HOLDS(name.string[strspn(name.string, "abcdefghijklmnopqrstuvwxyz0123456789.-_")] == '\0');
    HOLDS(status == HELLO_COMPLETE || name.string[0] == '\0');

    struct cutter cutter = cutter_of(input, arena);
    for (struct slice prefix; next_prefix(&cutter, &prefix);) {
        struct server_name early;
        enum hello_status early_status = client_hello_parse(prefix, &early);
        HOLDS(early_status == HELLO_INCOMPLETE ||
              (early_status == status && strcmp(early.string, name.string) == 0));
    }
    if (status == HELLO_COMPLETE)
        check_any_records(input, name.string, arena);
}
