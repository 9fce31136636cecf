/* For tests that start from the text of a configuration file. */
#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "config/config.h"
#include "unit.h"

/* Fails the test if the text does not load. */
PRINTF_LIKE(1) static inline struct config *config_of(const char *format, ...)
{
    int fd = memfd_create("config", 0);
    HOLDS(fd >= 0);
    va_list arguments;
    va_start(arguments, format);
    HOLDS(vdprintf(fd, format, arguments) > 0);
    va_end(arguments);

    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct text problems = {0};
    struct config *config = config_load(path, NULL, &problems);
    ck_assert_msg(config, "%.1000s", text_string(&problems));
    text_free(&problems);
    close(fd);
    return config;
}
