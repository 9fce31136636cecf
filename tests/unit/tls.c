#include <stdlib.h>

#include "io/tls/client_hello.h"
#include "io/tls/tickets.h"
#include "messages.h"
#include "route/shadow.h"

#define SEEDS 40

static void add_number(struct text *out, size_t number, unsigned bytes)
{
    while (bytes-- > 0)
        text_add_repeated(out, (char)(number >> 8 * bytes), 1);
}

static void add_filler(struct text *out, size_t length, unsigned length_size)
{
    add_number(out, length, length_size);
    text_add_repeated(out, 22, length);
}

/* Frees `part`. */
static void add_sized(struct text *out, struct text *part, unsigned length_size)
{
    add_number(out, part->length, length_size);
    text_add(out, text_slice(part));
    text_free(part);
}

static void add_name(struct text *extensions, struct slice name)
{
    add_number(extensions, 0, 2);
    add_number(extensions, name.length + 5, 2);
    add_number(extensions, name.length + 3, 2);
    add_number(extensions, name.length, 3);
    text_add(extensions, name);
}

static struct text handshake_for(const char *name, size_t padding)
{
    struct text whole = {0};
    struct text body = {0};
    struct text extensions = {0};
    add_number(&extensions, 21, 2);
    add_filler(&extensions, padding, 2);
    if (name)
        add_name(&extensions, slice_of(name));
    text_add_repeated(&body, 3, 34);
    add_filler(&body, 32, 1);
    add_filler(&body, 18, 2);
    add_filler(&body, 1, 1);
    add_sized(&body, &extensions, 2);
    add_number(&whole, 1, 1);
    add_sized(&whole, &body, 3);
    return whole;
}

static struct text hello_for(const char *name, size_t padding, struct random *random,
                             unsigned longest_record)
{
    struct text handshake = handshake_for(name, padding);
    struct text wire = {0};
    for (struct slice rest = text_slice(&handshake); rest.length > 0;) {
        size_t length = 1 + random_below(random, longest_record);
        length = MIN(length, rest.length);
        add_number(&wire, 0x160301, 3);
        add_number(&wire, length, 2);
        text_add(&wire, (struct slice){rest.data, length});
        rest = slice_from(rest, length);
    }
    text_free(&handshake);
    return wire;
}

/* Parses a copy of exactly that size, so that a sanitizer sees any read past it. */
static enum hello_status parse_prefix(const struct text *wire, size_t length,
                                      struct server_name *name)
{
    char *copy = malloc(MAX(length, 1));
    HOLDS(copy);
    memcpy(copy, text_string(wire), length);
    enum hello_status status = client_hello_parse((struct slice){copy, length}, name);
    free(copy);
    return status;
}

TEST_TIMES(a_hello_in_any_records_gives_its_name_and_no_prefix_gives_another, SEEDS)
{
    static const unsigned longest_records[] = {1, 2, 7, 100, 16384};
    struct random random = {_i};
    bool has_name = _i % 4 != 0;
    size_t padding = random_below(&random, 300);
    struct text wire = hello_for(has_name ? "Shop.Example." : NULL, padding, &random,
                                 longest_records[_i % LENGTH_OF(longest_records)]);
    struct server_name name;
    for (size_t length = 0; length < wire.length; length++)
        HOLDS(parse_prefix(&wire, length, &name) == HELLO_INCOMPLETE && name.string[0] == '\0');
    ck_assert_int_eq(parse_prefix(&wire, wire.length, &name), HELLO_COMPLETE);
    ck_assert_str_eq(name.string, has_name ? "shop.example" : "");
    text_free(&wire);
}

TEST_TIMES(a_damaged_hello_gives_a_host_name_or_none, SEEDS)
{
    struct random random = {_i};
    struct text wire = hello_for("shop.example", 4, &random, 200);
    for (int damage = 0; damage < 2000; damage++) {
        char *byte = &wire.data[random_below(&random, wire.length)];
        char was = *byte;
        *byte = (char)random_next(&random);
        struct server_name name;
        HOLDS(parse_prefix(&wire, wire.length, &name) == HELLO_COMPLETE || name.string[0] == '\0');
        HOLDS(strspn(name.string, "abcdefghijklmnopqrstuvwxyz0123456789.-_") ==
              strlen(name.string));
        *byte = was;
    }
    text_free(&wire);
}

TEST(what_is_not_a_hello_or_is_too_long_is_not_waited_for)
{
    struct server_name name;
    ck_assert_int_eq(client_hello_parse(slice_of("G"), &name), HELLO_NOT_TLS);
    ck_assert_int_eq(client_hello_parse((struct slice)BYTES("\26\3\1\0\0"), &name), HELLO_NOT_TLS);
    struct text wire = hello_for("late.example", HELLO_MAX_LENGTH, &(struct random){1}, 16384);
    ck_assert_int_eq(parse_prefix(&wire, HELLO_MAX_LENGTH - 1, &name), HELLO_INCOMPLETE);
    ck_assert_int_eq(parse_prefix(&wire, HELLO_MAX_LENGTH, &name), HELLO_NOT_TLS);
    text_free(&wire);
}

TEST(a_server_name_is_a_host_name_that_fits)
{
    char letters[256];
    memset(letters, 'a', sizeof letters);
    HOLDS(strlen(server_name_of((struct slice){letters, 255}).string) == 255);
    HOLDS(server_name_of((struct slice){letters, 256}).string[0] == '\0');
    HOLDS(server_name_of((struct slice)BYTES("a\0.example")).string[0] == '\0');
    HOLDS(server_name_of(slice_of("a\r\nb")).string[0] == '\0');
}

TEST(a_ticket_key_seals_for_its_turn_and_is_then_replaced)
{
    struct ticket_keys ring = {.lock = PTHREAD_MUTEX_INITIALIZER};
    struct ticket_key first;
    struct ticket_key key;
    HOLDS(ticket_key_current(&ring, 1, &first));
    HOLDS(ticket_key_current(&ring, TICKET_KEY_ROTATION, &key));
    ck_assert_mem_eq(&key, &first, sizeof key);
    HOLDS(ticket_key_current(&ring, TICKET_KEY_ROTATION + 1, &key));
    ck_assert_mem_ne(key.name, first.name, sizeof key.name);
    ck_assert_mem_ne(key.cipher_key, first.cipher_key, sizeof key.cipher_key);
    HOLDS(!ticket_key_find(&ring, (unsigned char[16]){0}, TICKET_KEY_ROTATION + 1, &key));
}

TEST_TIMES(a_ticket_opens_for_its_lifetime_and_its_key_is_then_forgotten, SEEDS)
{
    struct random random = {_i};
    struct ticket_keys ring = {.lock = PTHREAD_MUTEX_INITIALIZER};
    struct ticket_key keys[60];
    nanos sealed_at[LENGTH_OF(keys)];
    nanos now = 1;
    for (size_t count = 0; count < LENGTH_OF(keys); count++) {
        sealed_at[count] = now += random_below(&random, 2 + 4 * _i) * 5 * MINUTE;
        HOLDS(ticket_key_current(&ring, now, &keys[count]));
        for (size_t i = 0; i <= count; i++) {
            struct ticket_key key;
            nanos age = now - sealed_at[i];
            if (ticket_key_find(&ring, keys[i].name, now, &key))
                HOLDS(age < TICKET_LIFETIME + TICKET_KEY_ROTATION &&
                      memcmp(key.mac_key, keys[i].mac_key, sizeof key.mac_key) == 0);
            else
                HOLDS(age > TICKET_LIFETIME);
        }
    }
}

static const struct {
    const char *pattern;
    const char *name;
    bool is_taken;
} names[] = {
    {"a.example", "a.example", true},
    {"a.example", "b.a.example", false},
    {"a.example", "", false},
    {"*.example", "a.example", true},
    {"*.example", "b.a.example", true},
    {"*.example", "example", false},
    {"*.example", ".example", false},
    {"*.example", "anexample", false},
    {"*.example", "a.example.b", false},
    {"*.example", "*.a.example", true},
    {"*.a.example", "*.example", false},
    {"a.example", "*.example", false},
};

static bool rule_covers(const struct rule *rule, const struct rule *other)
{
    struct arena arena = {0};
    struct shadow_index *earlier = shadow_index_create(&arena);
    shadow_index_add(earlier, rule);
    bool covers = shadow_index_add(earlier, other) == 0;
    arena_free(&arena);
    return covers;
}

TEST_EACH(a_rule_takes_a_server_name_and_covers_the_rule_for_it, names)
{
    struct slice pattern = slice_of(names[_i].pattern);
    struct request request = {.server_name = slice_of(names[_i].name)};
    struct rule rule = {.server_names = {&pattern, 1}};
    struct rule other = {.server_names = {&request.server_name, 1}};
    ck_assert_int_eq(rule_allows(&rule, &request, false) != REGEX_NO_MATCH, names[_i].is_taken);
    ck_assert_int_eq(rule_covers(&rule, &other), names[_i].is_taken);
    ck_assert(rule_covers(&(struct rule){0}, &rule) && !rule_covers(&rule, &(struct rule){0}));
}
