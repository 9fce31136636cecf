#include "acme_authority.h"
#include "base/random.h"

static const struct acme_lifetime no_certificate;

static struct acme_lifetime fresh(nanos span, uint64_t jitter)
{
    return (struct acme_lifetime){NOW, NOW + span, NOW, span, jitter};
}

/* Fails a try at `now`, and returns the wait that follows. */
static nanos fail_at(nanos now, struct acme_progress *progress,
                     const struct acme_lifetime *lifetime, enum acme_failure failure,
                     nanos retry_after)
{
    acme_note_start(progress, &test_site, now);
    progress->order.challenge.type = acme_choose_challenge(progress, &test_site, ACME_NO_CHALLENGE);
    acme_note_failure(progress, &test_site, lifetime, failure, retry_after, now, 0);
    return acme_backoff_left(progress, &test_site, now);
}

static const nanos spans[] = {2 * MINUTE, HOUR, 6 * DAY, 90 * DAY, 1825 * DAY};

TEST_EACH(renewals_are_spread_and_leave_a_third_of_any_lifetime, spans)
{
    struct random random = {_i};
    nanos span = spans[_i];
    nanos earliest = FOREVER;
    nanos latest = 0;
    for (int i = 0; i < 200; i++) {
        struct acme_lifetime lifetime = fresh(span, random_next(&random));
        nanos due_in = acme_renewal_in(&lifetime, NOW);
        HOLDS(acme_renewal_in(&lifetime, NOW + due_in - 1) == 1);
        HOLDS(acme_renewal_in(&lifetime, NOW + due_in) == 0);
        earliest = MIN(earliest, due_in);
        latest = MAX(latest, due_in);
    }
    ck_assert_int_gt(earliest, span / 2);
    ck_assert_int_lt(latest, span / 3 * 2);
    ck_assert_int_gt(latest - earliest, span / 20);
}

TEST(a_site_with_no_certificate_is_due_at_any_time)
{
    ck_assert_int_eq(acme_renewal_in(&no_certificate, NOW), 0);
    ck_assert_int_eq(acme_renewal_in(&no_certificate, 0), 0);
}

TEST(a_clock_that_is_ahead_keeps_a_new_certificate_and_may_be_corrected)
{
    struct acme_lifetime lifetime = fresh(90 * DAY, 0);
    lifetime.obtained_at += 365 * DAY;
    ck_assert_int_eq(acme_renewal_in(&lifetime, lifetime.obtained_at), 45 * DAY);
    ck_assert_int_eq(acme_renewal_in(&lifetime, NOW + 60 * DAY), 0);
}

TEST(a_clock_that_is_behind_waits_no_longer_than_for_a_new_certificate)
{
    struct acme_lifetime lifetime = fresh(90 * DAY, 0);
    ck_assert_int_eq(acme_renewal_in(&lifetime, 0), acme_renewal_in(&lifetime, NOW));
}

TEST(a_clock_that_stays_behind_renews_by_the_age_of_the_certificate)
{
    struct acme_lifetime lifetime = fresh(DAY, 0);
    lifetime.obtained_at -= 12 * HOUR;
    ck_assert_int_gt(acme_renewal_in(&lifetime, lifetime.obtained_at + 14 * HOUR), 0);
    ck_assert_int_eq(acme_renewal_in(&lifetime, lifetime.obtained_at + 16 * HOUR), 0);
}

TEST(an_outage_doubles_the_wait_up_to_a_quarter_of_an_hour_and_keeps_the_order)
{
    struct acme_progress progress = {.order = {"https://ca.test/order", .placed_at = NOW}};
    for (int i = 0; i < 40; i++)
        ck_assert_int_eq(fail_at(NOW, &progress, &no_certificate, ACME_OUTAGE, 0),
                         i < 10 ? SECOND << i : 15 * MINUTE);
    ck_assert_str_eq(progress.order.url, "https://ca.test/order");
}

TEST_EACH(an_order_that_is_stuck_is_given_up_before_the_certificate_expires, spans)
{
    struct acme_lifetime lifetime = fresh(spans[_i], UINT64_MAX);
    nanos due = NOW + acme_renewal_in(&lifetime, NOW);
    struct acme_progress progress = {.order = {"https://ca.test/order", .placed_at = due}};
    nanos now = due;
    while (progress.order.url[0] && now < lifetime.until)
        now += fail_at(now, &progress, &lifetime, ACME_OUTAGE, 3 * SECOND);
    ck_assert_int_gt(now - due, MIN(DAY, spans[_i] / 10));
    ck_assert_int_gt(lifetime.until - now, spans[_i] / 10);
}

TEST(an_old_order_is_kept_while_the_authority_asks_for_more_time)
{
    struct acme_progress progress = {.order = {"https://ca.test/order", .placed_at = NOW}};
    fail_at(NOW + 2 * DAY, &progress, &no_certificate, ACME_OUTAGE, HOUR);
    ck_assert_str_eq(progress.order.url, "https://ca.test/order");
}

TEST(jitter_only_lengthens_a_wait)
{
    struct acme_progress progress = {0};
    acme_note_failure(&progress, &test_site, &no_certificate, ACME_REFUSED, 0, NOW, UINT64_MAX);
    ck_assert_int_gt(progress.wait, 11 * SECOND);
    ck_assert_int_le(progress.wait, 12 * SECOND);
}

/* The limit is a bucket of five failures, which gains one every 12 minutes. */
TEST(failed_challenges_take_turns_and_stay_within_the_limit_of_lets_encrypt)
{
    struct acme_progress progress = {0};
    nanos now = NOW;
    for (int failures = 1; failures <= 20; failures++) {
        ck_assert_int_le(failures, 5 + (now - NOW) / (12 * MINUTE));
        ck_assert_int_eq(acme_choose_challenge(&progress, &test_site, ACME_NO_CHALLENGE),
                         failures % 2 ? ACME_TLS_ALPN_01 : ACME_HTTP_01);
        nanos wait = fail_at(now, &progress, &no_certificate, ACME_CHALLENGE_FAILED, 0);
        ck_assert((wait == 0) == (failures == 1) && wait <= 6 * HOUR + SECOND);
        now += wait;
    }
}

TEST(only_a_challenge_that_the_listeners_allow_is_chosen)
{
    struct acme_site site = test_site;
    struct acme_progress progress = {0};
    ck_assert_int_eq(acme_choose_challenge(&progress, &site, ACME_HTTP_01), ACME_HTTP_01);
    site.challenges = ACME_TLS_ALPN_01;
    progress.next_challenge = ACME_HTTP_01;
    ck_assert_int_eq(acme_choose_challenge(&progress, &site, ACME_HTTP_01), ACME_TLS_ALPN_01);
}

TEST_EACH(a_failing_renewal_is_tried_several_times_before_expiry, spans)
{
    struct acme_lifetime lifetime = fresh(spans[_i], UINT64_MAX);
    struct acme_progress progress = {0};
    int tries = 0;
    for (nanos now = NOW + acme_renewal_in(&lifetime, NOW); now < lifetime.until; tries++)
        now += fail_at(now, &progress, &lifetime, ACME_REFUSED, 0);
    ck_assert_int_ge(tries, 7);
}

TEST(new_settings_end_the_back_off_but_not_retry_after)
{
    struct acme_site changed = test_site;
    struct acme_progress progress = {0};
    struct acme_lifetime lifetime = fresh(2 * MINUTE, 0);
    changed.settings++;
    ck_assert_int_gt(fail_at(NOW, &progress, &lifetime, ACME_REFUSED, 0), 0);
    ck_assert_int_eq(acme_backoff_left(&progress, &changed, NOW), 0);
    ck_assert_int_eq(fail_at(NOW, &progress, &lifetime, ACME_RATE_LIMITED, DAY), DAY);
    ck_assert_int_eq(acme_backoff_left(&progress, &changed, NOW + HOUR), 23 * HOUR);
}

TEST(a_clock_that_is_set_back_cannot_stretch_a_wait)
{
    struct acme_progress progress = {0};
    fail_at(NOW, &progress, &no_certificate, ACME_RATE_LIMITED, HOUR);
    ck_assert_int_eq(acme_backoff_left(&progress, &test_site, NOW - SECOND), HOUR + SECOND);
    ck_assert_int_eq(acme_backoff_left(&progress, &test_site, NOW - DAY), 0);
}

TEST(tries_that_die_back_off_until_one_gets_further)
{
    static const nanos waits[] = {0, SECOND, 2 * SECOND, 4 * SECOND};
    struct acme_progress progress = {0};
    for (size_t i = 0; i < LENGTH_OF(waits); i++) {
        acme_note_start(&progress, &test_site, NOW);
        ck_assert_int_eq(acme_backoff_left(&progress, &test_site, NOW), waits[i]);
    }
    acme_note_advance(&progress, 0, NOW);
    ck_assert_int_eq(acme_backoff_left(&progress, &test_site, NOW), 0);
}
