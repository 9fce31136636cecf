#include "auth/basic/credentials.h"
#include "auth/basic/revision.h"
#include "unit.h"

#define PASSWORD "pass:word"
#define SHA "{SHA}JfOwpCDy5ASLqp0M24rdutzyYk8="
#define APR1 "$apr1$gKJVYyHt$NS8myR4EfuRAxlYDXuUP9/"
#define BCRYPT_TAIL "$V9AdlVwpvyRW07UloqCA7OuUAh9Bi0HSB2yDYtCplRrbJMQGHcQ8a"

/* htpasswd, libcrypt and `openssl passwd` made these. */
static const char *const hashes[] = {
    "$apr1$gKJVYyHt$NS8myR4EfuRAxlYDXuUP9/",
    "$2y$04$Wv3m34XTyxdlUftepaFHO.EDsG9fqgLcz0CtUx0Tj8szbKEq4Mrgm",
    "$5$rounds=1000$kPJsUxJ/3auZ.dVR$q603MUbkWplKYo6Zn4ZfWSGI/bKDxY0gr0VhGjLLkQ.",
    ("$6$wFwVs8tL5k91WD2Z$AO5q0i44RM2zIC8YhJaEJ8yzvVFOz8pY00yD5Rdm"
     "DCmA2H0IkFc4lbOa5QS6g6.S85avPmjhIizBvjMP6HuZx/"),
    "{SHA}JfOwpCDy5ASLqp0M24rdutzyYk8=",
    "8JRvO0/8I4yjo",
    "$1$salt$QgZW0Hz7/8kt9in5K5u8X1",
    "$y$j9T$abcdefgh$078Tz/pw5L8DJy4SxmmI8Kal20Ehftz542Q9nUXYtn.",
    "$2b$04$abcdefghijklmnopqrstuu7govE5p0NSk1WUEk5C2Qm3hpPC6VJ66",
    "$apr1$ab$7IbfLr32/oiXvwx/DmtV/0",
};

static struct users *parse(const char *content)
{
    struct text text = {0};
    text_add_string(&text, content);
    return users_parse(&text);
}

TEST_EACH(a_hash_accepts_only_its_password, hashes)
{
    struct password_hash hash;
    ck_assert_ptr_null(password_hash_parse(slice_of(hashes[_i]), &hash));
    ck_assert_int_eq(password_hash_verify(&hash, slice_of(PASSWORD)), PASSWORD_RIGHT);
    ck_assert_int_eq(password_hash_verify(&hash, slice_of("Pass:word")), PASSWORD_WRONG);
    ck_assert_int_eq(password_hash_verify(&hash, slice_of("")), PASSWORD_WRONG);
    ck_assert_int_eq(password_hash_verify(&hash, hash.text), PASSWORD_WRONG);
}

TEST_EACH(no_start_of_a_hash_passes_for_one, hashes)
{
    struct password_hash hash;
    for (size_t length = 0; length < strlen(hashes[_i]); length++)
        HOLDS(password_hash_parse((struct slice){hashes[_i], length}, &hash));
}

static const struct {
    const char *line;
    const char *cause;
} bad_lines[] = {
    {"ann", "no colon"},
    {":" SHA, "no name"},
    {"a\033n:" SHA, "control character"},
    {"ann:", "no password"},
    {"ann:secret", "plain text"},
    {"ann:thirteenchars1", "plain text"},
    {"ann:letmeinplease", "plain text"},
    {"ann:{PLAIN}secret", "plain text"},
    {"ann:*0", "htpasswd failed"},
    {"ann:{MD5}abcd", "unknown kind"},
    {"ann:$2y$03" BCRYPT_TAIL, "damaged"},
    {"ann:$2y$18" BCRYPT_TAIL, "too slow"},
    {"ann:$5$rounds=999999999$salt$x", "too slow"},
    {"ann:" APR1 " x", "damaged"},
};

TEST_EACH(a_bad_line_is_named_and_lets_nobody_in, bad_lines)
{
    struct text text = {0};
    text_printf(&text, "# staff\r\n%s\nbob:" SHA, bad_lines[_i].line);
    struct users *users = users_parse(&text);
    ck_assert_uint_eq(users->errors.count, 1);
    ck_assert_uint_eq(users->errors.items[0].line, 2);
    ck_assert_ptr_nonnull(strstr(users->errors.items[0].message, bad_lines[_i].cause));
    ck_assert(!users_find(users, slice_of("ann")) && users_find(users, slice_of("bob")));
    users_release(users);
}

TEST(a_match_with_the_hash_of_another_user_lets_nobody_in)
{
    struct users *users = parse("ann:" SHA "\nbob:$2y$04" BCRYPT_TAIL "\ncat:!" SHA "\ncat:" SHA);
    ck_assert_int_eq(users_verify(users, slice_of("ann"), slice_of(PASSWORD)), PASSWORD_RIGHT);
    static const char *const others[] = {"bob", "cat", "dan", ""};
    for (size_t i = 0; i < LENGTH_OF(others); i++)
        HOLDS(users_verify(users, slice_of(others[i]), slice_of(PASSWORD)) == PASSWORD_WRONG);
    users_release(users);
}

TEST(each_algorithm_cost_and_length_of_salt_is_paid_once)
{
    struct users *users =
        parse("a:$2y$04" BCRYPT_TAIL "\nb:$2y$05" BCRYPT_TAIL "\nc:$2y$04" BCRYPT_TAIL "\nd:" APR1
              "\ne:" APR1 "\nf:$apr1$ab$0123456789012345678901\n");
    ck_assert_uint_eq(users->count, 6);
    ck_assert_uint_eq(users->costs.count, 4);
    users_release(users);
}

TEST(a_verified_password_lasts_as_long_as_its_hash)
{
    struct users *before = parse("ann:" SHA "\nbob:" SHA);
    struct users *after = parse("bob:" APR1 "\ncat:" SHA "\nann:" SHA);
    struct digest digest = digest_of(slice_of("x"));
    ARRAY_EACH (user, *before)
        user_set_verified(user, &digest);
    users_inherit(after, before);
    ARRAY_EACH (user, *after)
        HOLDS(user_is_verified(user, &digest) == slice_is(user->name, "ann"));
    users_release(before);
    users_release(after);
}

#define ANN "ann:" APR1 "\n"
#define BOB "bob:" APR1 "\n"

static const struct {
    const char *content;
    enum revision revision;
} readings[] = {
    {ANN BOB, REVISION_SAME},
    {BOB, REVISION_WHOLE},
    {ANN "bob:plain\n", REVISION_WHOLE},
    {ANN BOB "cat:$apr", REVISION_WHOLE},
    {ANN, REVISION_SHORTER},
    {"", REVISION_SHORTER},
    {"<html>\n", REVISION_SHORTER},
    {ANN "bob:disabled", REVISION_SHORTER},
    {ANN "bob:", REVISION_SHORTER},
    {"bob:$apr", REVISION_SHORTER},
    {ANN "bo", REVISION_TRUNCATED},
    {ANN "bob:$apr", REVISION_TRUNCATED},
};

TEST_EACH(a_reading_is_whole_if_it_reaches_the_last_user, readings)
{
    struct users *in_use = parse(ANN BOB);
    struct users *reading = parse(readings[_i].content);
    ck_assert_int_eq(revision_of(reading, in_use), readings[_i].revision);
    users_release(in_use);
    users_release(reading);
}

static const struct {
    const char *token;
    const char *name; /* NULL if the token is refused */
    const char *password;
} tokens[] = {
    {"YTpiOmM=", "a", "b:c"}, {"YTpiOmM", "a", "b:c"},  {"YTo=", "a", ""},
    {"Og==", "", ""},         {"YWI=", NULL, NULL},     {"YTpiAGM=", NULL, NULL},
    {"YT=iOmM=", NULL, NULL}, {"YTpi*mM=", NULL, NULL}, {"YTpiO", NULL, NULL},
    {"", NULL, NULL},
};

TEST_EACH(credentials_are_split_at_the_first_colon, tokens)
{
    struct credentials credentials;
    ck_assert(credentials_decode(slice_of(tokens[_i].token), &credentials) == !!tokens[_i].name);
    if (tokens[_i].name) {
        ASSERT_SLICE(credentials_name(&credentials), tokens[_i].name);
        ASSERT_SLICE(credentials_password(&credentials), tokens[_i].password);
    }
}
