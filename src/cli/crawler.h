/* Runs the commands that read web pages in a program of their own, so that the daemon does not link
 * libcurl, libgumbo or libxml2. That program is built from src/crawler. Only the main thread may
 * call this. */
#pragma once

#include "cli/command.h"

#define CRAWLER_NAME "evenkeel-crawler"

/* Replaces this process with the crawler, whose arguments are evenkeel's version and then the
 * command as it was typed. Returns only after printing why the crawler could not be started. */
enum exit_status exec_crawler(const struct invocation *invocation);
