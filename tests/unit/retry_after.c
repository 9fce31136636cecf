/* Both forms of Retry-After. */
#include "http/retry_after.h"
#include "unit.h"

#define NOW 784111777 /* Sun, 06 Nov 1994 08:49:37 GMT */

static const struct {
    const char *value;
    nanos wait;
} cases[] = {
    {"120", 2 * MINUTE},
    {"9223372036854775807", HOUR},
    {"Sun, 06 Nov 1994 08:50:37 GMT", MINUTE},
    {"Mon, 07 Nov 1994 08:49:37 GMT", HOUR},
    {"Sun, 06 Nov 1994 08:00:00 GMT", 0},
    {"-1", 0},
    {"soon", 0},
};

TEST_EACH(retry_after_is_seconds_or_a_date_up_to_a_bound, cases)
{
    struct http_field field = {SLICE("retry-after"), slice_of(cases[_i].value),
                               .kind = FIELD_OTHER};
    ck_assert_int_eq(http_retry_after(&(struct http_head){.fields = {&field, 1}}, NOW, HOUR),
                     cases[_i].wait);
}
