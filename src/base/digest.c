#include "base/digest.h"

/* The deprecated SHA256_* calls neither allocate nor fail, and are much faster than the EVP
 * ones. */
#define OPENSSL_API_COMPAT 10101
#include <openssl/sha.h>

struct digest digest_of(struct slice bytes)
{
    struct digest digest;
    SHA256_CTX sha;
    SHA256_Init(&sha);
    SHA256_Update(&sha, bytes.data, bytes.length);
    SHA256_Final(digest.bytes, &sha);
    return digest;
}
