/* The parts of a JWT's check that need no key. tests/system/test_jwt.py has the signatures. */
#include <stdio.h>

#include "auth/jwt/token_cache.h"
#include "base/base64.h"
#include "unit.h"

static const char *const spellings[][2] = {
    {"", ""},
    {"f", "Zg"},
    {"fo", "Zm8"},
    {"foo", "Zm9v"},
    {"foobar", "Zm9vYmFy"},
    {"\xfb\xff\xbf", "-_-_"},
};

TEST_EACH(base64url_goes_both_ways, spellings)
{
    struct text encoded = {0};
    struct text decoded = {0};
    base64url_encode(slice_of(spellings[_i][0]), &encoded);
    ASSERT_SLICE(text_slice(&encoded), spellings[_i][1]);
    ck_assert(base64url_decode(slice_of(spellings[_i][1]), &decoded));
    ASSERT_SLICE(text_slice(&decoded), spellings[_i][0]);
    text_free(&encoded);
    text_free(&decoded);
}

static const char *const misspellings[] = {"Zg==", "Zh", "Zm9", "A", "Zm9vA", "+/+/", "Zm 9v"};

TEST_EACH(base64url_has_one_spelling, misspellings)
{
    struct text decoded = {0};
    ck_assert(!base64url_decode(slice_of(misspellings[_i]), &decoded));
    text_free(&decoded);
}

TEST(a_token_is_valid_from_nbf_until_just_before_exp)
{
    json_t *claims = json_pack("{si si}", "nbf", 100, "exp", 200);
    struct token_lifetime lifetime;
    struct jwt_config config = {.leeway = 5 * SECOND, .user_claim = "sub"};
    ck_assert_ptr_null(claims_check(claims, &config, &lifetime));
    ck_assert_ptr_nonnull(token_lifetime_check(lifetime, 95 * SECOND - MILLISECOND));
    ck_assert_ptr_null(token_lifetime_check(lifetime, 95 * SECOND));
    ck_assert_ptr_null(token_lifetime_check(lifetime, 205 * SECOND - MILLISECOND));
    ck_assert_ptr_nonnull(token_lifetime_check(lifetime, 205 * SECOND));
    json_decref(claims);
}

TEST(claims_are_written_as_text)
{
    json_t *claims =
        json_loads("{\"a\": {\"b\": \"inner\", \"c\": {\"d\": 1.1}}, \"a.b\": \"outer\","
                   " \"list\": [1, null, \"x\", {}], \"none\": null}",
                   0, NULL);
    struct text text = {0};
    ck_assert(claims_write(claims, &text));
    struct identity identity = {.claims = text_slice(&text)};
    ASSERT_SLICE(identity_claim(&identity, slice_of("a.b")), "outer");
    ASSERT_SLICE(identity_claim(&identity, slice_of("a.c.d")), "1.1");
    ASSERT_SLICE(identity_claim(&identity, slice_of("list")), "1,x");
    ASSERT_SLICE(identity_claim(&identity, slice_of("none")), "");
    text_free(&text);
    json_decref(claims);
}

TEST(a_long_name_cannot_multiply_the_claims)
{
    struct text text = {0};
    json_t *inner = json_object();
    for (int i = 0; i < 1000; i++) {
        text_printf(&text, "%c", 'a');
        json_object_set_new(inner, text.data, json_true());
    }
    json_t *claims = json_pack("{so}", text.data, inner);
    text_clear(&text);
    ck_assert(!claims_write(claims, &text));
    ck_assert_uint_lt(text.length, 70000);
    text_free(&text);
    json_decref(claims);
}

static struct slice numbered_token(unsigned number)
{
    static char token[1000];
    snprintf(token, sizeof token, "%010u", number);
    return (struct slice){token, sizeof token};
}

TEST(the_cache_of_tokens_is_bounded_and_keeps_those_in_use)
{
    struct token_cache cache;
    token_cache_init(&cache, 1);
    const unsigned count = 2 * TOKEN_CACHE_SIZE / 1000;
    for (unsigned i = 0; i < count; i++) {
        struct verified_token verified = {
            numbered_token(i),
            .identity = {.user = {numbered_token(i).data, 10}, SLICE(""), SLICE("")}};
        token_cache_add(&cache, &verified);
        HOLDS(cache.size <= TOKEN_CACHE_SIZE && token_cache_find(&cache, numbered_token(0)));
    }
    ck_assert_ptr_null(token_cache_find(&cache, numbered_token(1)));
    ck_assert_ptr_nonnull(token_cache_find(&cache, numbered_token(count - 1000)));
    const struct verified_token *first = token_cache_find(&cache, numbered_token(0));
    numbered_token(7);
    ASSERT_SLICE(first->identity.user, "0000000000");
    token_cache_clear(&cache);
    ck_assert_ptr_null(token_cache_find(&cache, numbered_token(0)));
}
