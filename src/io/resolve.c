#include "io/resolve.h"

#include <arpa/inet.h>
#include <netdb.h>

#include "base/macros.h"

static bool comes_before(const struct addrinfo *a, const struct addrinfo *b)
{
    if (a->ai_family != b->ai_family)
        return a->ai_family == AF_INET;
    return memcmp(a->ai_addr, b->ai_addr, a->ai_addrlen) < 0;
}

static int look_up(const char *host, unsigned port, struct addrinfo hints, struct address *address)
{
    struct addrinfo *answers;
    hints.ai_socktype = SOCK_STREAM;
    int error = getaddrinfo(host, NULL, &hints, &answers);
    if (error != 0)
        return error;
    const struct addrinfo *best = answers;
    for (const struct addrinfo *answer = answers->ai_next; answer; answer = answer->ai_next) {
        if (comes_before(answer, best))
            best = answer;
    }
    *address = (struct address){0};
    memcpy(&address->v6, best->ai_addr, MIN(best->ai_addrlen, sizeof address->v6));
    address_set_port(address, port);
    freeaddrinfo(answers);
    return 0;
}

bool resolve_literal(const char *host, unsigned port, struct address *address)
{
    /* getaddrinfo would also take "10.1" and octal, which are more likely to be mistakes. */
    struct address v4 = {.v4 = {.sin_family = AF_INET, .sin_port = htons(port)}};
    if (inet_pton(AF_INET, host, &v4.v4.sin_addr) == 1) {
        *address = v4;
        return true;
    }
    struct addrinfo hints = {.ai_family = AF_INET6, .ai_flags = AI_NUMERICHOST};
    return strchr(host, ':') && look_up(host, port, hints, address) == 0;
}

const char *resolve_name(const char *host, unsigned port, struct address *address)
{
    int error = look_up(host, port, (struct addrinfo){.ai_family = AF_UNSPEC}, address);
    return error == 0 ? NULL : gai_strerror(error);
}
