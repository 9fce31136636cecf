#include "base/address.h"

#include <arpa/inet.h>
#include <stdio.h>

#define V4_OFFSET 12

socklen_t address_length(const struct address *address)
{
    switch (address->any.sa_family) {
    case AF_INET:
        return sizeof address->v4;
    case AF_INET6:
        return sizeof address->v6;
    default:
        return sizeof address->local;
    }
}

unsigned address_port(const struct address *address)
{
    if (address_is_unix(address))
        return 0;
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

void address_set_port(struct address *address, unsigned port)
{
    if (address->any.sa_family == AF_INET)
        address->v4.sin_port = htons(port);
    else if (address->any.sa_family == AF_INET6)
        address->v6.sin6_port = htons(port);
}

bool address_from_path(struct address *address, const char *path)
{
    *address = (struct address){.local.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length >= sizeof address->local.sun_path)
        return false;
    memcpy(address->local.sun_path, path, length + 1);
    return true;
}

struct address_text address_format(const struct address *address)
{
    struct address_text text;
    struct ip ip = ip_of(address);
    unsigned port = address_port(address);
    if (address_is_unix(address))
        snprintf(text.string, sizeof text.string, "unix:%s", address->local.sun_path);
    else if (address->both_families)
        snprintf(text.string, sizeof text.string, ":%u", port);
    else if (ip_is_v4(&ip))
        snprintf(text.string, sizeof text.string, "%s:%u", ip_format(&ip).string, port);
    else if (address->v6.sin6_scope_id != 0)
        snprintf(text.string, sizeof text.string, "[%s%%%u]:%u", ip_format(&ip).string,
                 address->v6.sin6_scope_id, port);
    else
        snprintf(text.string, sizeof text.string, "[%s]:%u", ip_format(&ip).string, port);
    return text;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return address_port(a) == address_port(b) &&
           strcmp(address_format(a).string, address_format(b).string) == 0;
}

static bool is_wildcard(const struct address *address)
{
    if (address->any.sa_family == AF_INET)
        return address->v4.sin_addr.s_addr == htonl(INADDR_ANY);
    return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

bool address_overlaps(const struct address *a, const struct address *b)
{
    if (address_equal(a, b))
        return true;
    if (address_is_unix(a) || address_is_unix(b) || address_port(a) != address_port(b))
        return false;
    return a->both_families || b->both_families ||
           (a->any.sa_family == b->any.sa_family && (is_wildcard(a) || is_wildcard(b)));
}

static struct ip mapped(struct in_addr v4)
{
    struct ip ip = {.bits.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&ip.bits.s6_addr[V4_OFFSET], &v4, sizeof v4);
    return ip;
}

struct ip ip_of(const struct address *address)
{
    switch (address->any.sa_family) {
    case AF_INET:
        return mapped(address->v4.sin_addr);
    case AF_INET6:
        return (struct ip){address->v6.sin6_addr};
    default:
        return (struct ip){0};
    }
}

bool address_is_loopback(const struct address *address)
{
    struct ip ip = ip_of(address);
    return ip_is_v4(&ip) ? ip.bits.s6_addr[12] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(&ip.bits);
}

bool ip_parse(struct slice text, struct ip *ip)
{
    struct ip_text copy = {0};
    if (text.length == 0 || text.length >= sizeof copy.string || memchr(text.data, 0, text.length))
        return false;
    memcpy(copy.string, text.data, text.length);
    struct in_addr v4;
    if (inet_pton(AF_INET, copy.string, &v4) != 1)
        return inet_pton(AF_INET6, copy.string, &ip->bits) == 1;
    *ip = mapped(v4);
    return true;
}

bool ip_is_known(const struct ip *ip)
{
    return !IN6_IS_ADDR_UNSPECIFIED(&ip->bits);
}

bool ip_is_v4(const struct ip *ip)
{
    return IN6_IS_ADDR_V4MAPPED(&ip->bits);
}

struct ip_text ip_format(const struct ip *ip)
{
    struct ip_text text;
    if (!ip_is_v4(ip)) {
        /* The buffer is always large enough. */
        inet_ntop(AF_INET6, &ip->bits, text.string, sizeof text.string);
        return text;
    }
    /* inet_ntop goes through sprintf, which is too slow to run for every client. */
    char *end = text.string;
    for (size_t i = V4_OFFSET; i < sizeof ip->bits; i++) {
        unsigned byte = ip->bits.s6_addr[i];
        if (byte >= 100)
            *end++ = (char)('0' + byte / 100);
        if (byte >= 10)
            *end++ = (char)('0' + byte / 10 % 10);
        *end++ = (char)('0' + byte % 10);
        *end++ = '.';
    }
    end[-1] = '\0';
    return text;
}

struct address address_of(const struct ip *ip, unsigned port)
{
    if (ip_is_v4(ip))
        return (struct address){
            .v4 = {AF_INET, htons(port), .sin_addr.s_addr = ip->bits.s6_addr32[3]}};
    return (struct address){.v6 = {AF_INET6, htons(port), .sin6_addr = ip->bits}};
}
