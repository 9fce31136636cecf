#include "acme_authority.h"
#include "base/utf8.h"

/* A change to the format must still read this. */
static const char version_1[] = "evenkeel-acme 1\n"
                                "error it failed: no\n"
                                "since 1800000000000\n"
                                "wait 1500\n"
                                "retry_after 60000\n"
                                "outage_delay 1000\n"
                                "refusal_delay 10000\n"
                                "crash_delay 2000\n"
                                "settings fedcba9876543210\n"
                                "failed_challenges 1\n"
                                "next_challenge http-01\n"
                                "order.url https://ca.test/order/1\n"
                                "order.placed_at 1799999990000\n"
                                "order.challenge.type tls-alpn-01\n"
                                "order.challenge.name a.test\n"
                                "order.challenge.key_authorization token.print\n";

static void add_key(struct text *out)
{
    EVP_PKEY *key = acme_key_create();
    ck_assert(acme_key_write(key, out));
    EVP_PKEY_free(key);
}

TEST(the_progress_of_version_1_is_read_and_written_back_unchanged)
{
    struct text file = {0};
    struct text again = {0};
    struct acme_progress progress;
    text_add_string(&file, version_1);
    add_key(&file);
    acme_progress_read(text_slice(&file), &progress);
    ck_assert(progress.since == NOW && progress.wait == 1500 * MILLISECOND);
    ck_assert_int_eq(progress.order.challenge.type, ACME_TLS_ALPN_01);
    acme_progress_write(&progress, &again);
    ck_assert_str_eq(again.data, file.data);
    text_free(&file);
    text_free(&again);
}

TEST(an_order_without_its_key_is_dropped_and_the_back_off_is_kept)
{
    struct acme_progress progress;
    acme_progress_read(slice_of(version_1), &progress);
    ck_assert(!progress.order.url[0] && progress.order.challenge.type == ACME_NO_CHALLENGE);
    ck_assert_int_eq(progress.retry_after, MINUTE);
}

TEST(a_certificate_is_read_back_only_whole)
{
    EVP_PKEY *key = acme_key_create();
    struct acme_certificate written = {
        .credential = {make_certificate(key, key, "DNS:a.test", 0, 60), NULL, key},
        .obtained_at = NOW,
        .life_left = MINUTE,
        .challenge = ACME_HTTP_01,
    };
    struct acme_certificate read;
    struct text file = {0};
    ck_assert(acme_certificate_write(&written, &file));
    ck_assert_ptr_null(acme_certificate_read(text_slice(&file), &read));
    struct acme_lifetime lifetime = acme_lifetime_of(&read);
    ck_assert(lifetime.from == NOW && lifetime.until == NOW + MINUTE &&
              lifetime.obtained_at == NOW && lifetime.life_left == MINUTE);
    ck_assert_uint_eq(lifetime.jitter, acme_lifetime_of(&written).jitter);
    ck_assert_int_eq(read.challenge, ACME_HTTP_01);
    credential_finish(&read.credential);
    for (size_t length = 0; length < file.length - 1; length += 17) {
        HOLDS(acme_certificate_read((struct slice){file.data, length}, &read));
        HOLDS(!read.credential.leaf && !read.credential.key);
    }
    credential_finish(&written.credential);
    text_free(&file);
}

TEST_TIMES(a_long_error_is_cut_between_characters, 3)
{
    struct acme_progress progress;
    struct text error = {0};
    text_add_repeated(&error, 'x', _i);
    while (error.length < 5000)
        text_add_string(&error, "\xe2\x82\xac");
    acme_progress_set_error(&progress, text_slice(&error));
    ck_assert(utf8_is_printable(slice_of(progress.error)));
    ck_assert_str_eq(progress.error + strlen(progress.error) - 6, "\xe2\x82\xac...");
    text_free(&error);
}

TEST(an_error_cannot_add_a_line_to_the_file)
{
    struct acme_progress progress;
    acme_progress_set_error(&progress, slice_of("a\nwait 1\rb\xe2\x80\xa8wait 2\x1b\xff"));
    ck_assert_str_eq(progress.error, "a wait 1 b wait 2\\x1b\\xff");
}
