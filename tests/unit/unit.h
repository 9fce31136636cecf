/* TEST(name) { ... } defines a test and registers it, so that none can be forgotten. */
#pragma once

#include <check.h>

#include "base/macros.h"
#include "base/slice.h"

void unit_register(const TTest *test, int runs);

/* Runs the body `runs` times, with `_i` counting from 0. */
#define TEST_TIMES(name, runs)                                              \
    static void name##_body(int _i);                                        \
    __attribute__((constructor)) static void name##_register(void)          \
    {                                                                       \
        static const TTest test = {#name, name##_body, __FILE__, __LINE__}; \
        unit_register(&test, runs);                                         \
    }                                                                       \
    static void name##_body(int _i UNUSED)

#define TEST(name) TEST_TIMES(name, 1)
#define TEST_EACH(name, cases) TEST_TIMES(name, LENGTH_OF(cases))

/* An assertion for use in loops. Check's own report each success to the runner, which is slow. */
#define HOLDS(condition)                                    \
    do {                                                    \
        if (!(condition))                                   \
            ck_abort_msg("'%s' does not hold", #condition); \
    } while (0)

#define ASSERT_SLICE(slice, expected) \
    ck_assert_msg(slice_is(slice, expected), "'%.*s' is not '%s'", SLICE_ARGS(slice), expected)

/* A literal that may hold NULs. */
#define BYTES(literal)               \
    {                                \
        literal, sizeof(literal) - 1 \
    }
