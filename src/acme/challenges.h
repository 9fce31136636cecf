/* The answers to the challenges that the authority may be checking, at most one for each site. They
 * belong to the process, so they survive a reload. Any thread may call these. */
#pragma once

#include "acme/records.h"

#define ACME_CHALLENGE_PATH "/.well-known/acme-challenge/"

/* Answers this challenge in place of the site's former one. With NULL, or with no type, it only
 * removes that one. Returns false when memory runs out. */
bool acme_challenge_answer(const char *id, const struct acme_challenge *challenge);

/* The body for an HTTP-01 token, copied to the arena. It is empty unless the token is pending. */
struct slice acme_challenge_body(struct slice token, struct arena *arena);
