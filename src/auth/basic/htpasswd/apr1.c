#include "auth/basic/htpasswd/apr1.h"

#include <stdio.h>

#define OPENSSL_API_COMPAT 10101 /* for the MD5_* calls, which neither allocate nor fail */
#include <openssl/md5.h>

#include "base/macros.h"

#define ROUNDS 1000

static void add(MD5_CTX *md5, struct slice bytes)
{
    MD5_Update(md5, bytes.data, bytes.length);
}

static void first_digest(struct slice password, struct slice salt,
                         unsigned char digest[MD5_DIGEST_LENGTH])
{
    MD5_CTX md5;
    MD5_Init(&md5);
    add(&md5, password);
    add(&md5, salt);
    add(&md5, password);
    MD5_Final(digest, &md5);

    MD5_Init(&md5);
    add(&md5, password);
    add(&md5, slice_of(APR1_PREFIX));
    add(&md5, salt);
    for (size_t done = 0; done < password.length; done += MD5_DIGEST_LENGTH)
        MD5_Update(&md5, digest, MIN(password.length - done, MD5_DIGEST_LENGTH));
    for (size_t bits = password.length; bits > 0; bits /= 2)
        MD5_Update(&md5, bits % 2 ? "" : password.data, 1);
    MD5_Final(digest, &md5);
}

static void stretch(struct slice password, struct slice salt,
                    unsigned char digest[MD5_DIGEST_LENGTH])
{
    struct slice previous = {(const char *)digest, MD5_DIGEST_LENGTH};
    for (unsigned round = 0; round < ROUNDS; round++) {
        MD5_CTX md5;
        MD5_Init(&md5);
        add(&md5, round % 2 ? password : previous);
        if (round % 3)
            add(&md5, salt);
        if (round % 7)
            add(&md5, password);
        add(&md5, round % 2 ? previous : password);
        MD5_Final(digest, &md5);
    }
}

/* The digest's bytes are shuffled, and then written six bits at a time, lowest first. */
static void encode(const unsigned char digest[MD5_DIGEST_LENGTH], char *out)
{
    static const char digits[] = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    static const unsigned char order[] = {12, 6, 0, 13, 7, 1, 14, 8, 2, 15, 9, 3, 5, 10, 4, 11};
    unsigned bits = 0;
    unsigned count = 0;
    for (size_t i = 0; i < LENGTH_OF(order); i++) {
        bits |= (unsigned)digest[order[i]] << count;
        for (count += 8; count >= 6; count -= 6, bits /= 64)
            *out++ = digits[bits % 64];
    }
    *out++ = digits[bits];
    *out = '\0';
}

void apr1_hash(struct slice password, struct slice salt, char out[APR1_SIZE])
{
    unsigned char digest[MD5_DIGEST_LENGTH];
    first_digest(password, salt, digest);
    stretch(password, salt, digest);
    encode(digest, out + snprintf(out, APR1_SIZE, APR1_PREFIX "%.*s$", SLICE_ARGS(salt)));
}
