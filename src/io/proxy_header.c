#include "io/proxy_header.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/macros.h"

#define V1_MAX_LENGTH 107
#define V2_FIXED_LENGTH 16

enum {
    V2_LOCAL = 0x20,
    V2_PROXY = 0x21
};
enum {
    V2_UNSPECIFIED,
    V2_INET,
    V2_INET6,
    V2_UNIX
};
enum {
    V2_STREAM = 1,
    V2_DATAGRAM
};

static const struct slice v1_signature = SLICE("PROXY ");
static const struct slice v2_signature = SLICE("\r\n\r\n\0\r\nQUIT\n");

static bool could_start_with(struct slice input, struct slice signature)
{
    return memcmp(input.data, signature.data, MIN(input.length, signature.length)) == 0;
}

static bool parse_ip(struct slice text, bool is_v6, struct ip *ip)
{
    return (memchr(text.data, ':', text.length) != NULL) == is_v6 && ip_parse(text, ip);
}

static bool parse_port(struct slice text, uint16_t *port)
{
    uint64_t number = 0;
    bool is_valid = slice_to_number(text, &number) && number <= UINT16_MAX;
    *port = number;
    return is_valid;
}

static bool parse_v1_words(struct slice line, struct peers *peers)
{
    struct slice family = slice_split(&line, ' ');
    bool is_v6 = slice_is(family, "TCP6");
    if (!is_v6 && !slice_is(family, "TCP4"))
        return slice_is(family, "UNKNOWN");
    return parse_ip(slice_split(&line, ' '), is_v6, &peers->client) &&
           parse_ip(slice_split(&line, ' '), is_v6, &peers->local) &&
           parse_port(slice_split(&line, ' '), &peers->client_port) &&
           parse_port(line, &peers->local_port);
}

static enum proxy_parse_status parse_v1(struct slice *input, struct peers *peers)
{
    const char *end = memchr(input->data, '\n', MIN(input->length, V1_MAX_LENGTH));
    if (!end)
        return input->length < V1_MAX_LENGTH ? PROXY_INCOMPLETE : PROXY_MALFORMED;
    if (end[-1] != '\r' ||
        !parse_v1_words(slice_between(input->data + v1_signature.length, end - 1), peers))
        return PROXY_MALFORMED;
    *input = slice_from(*input, end + 1 - input->data);
    return PROXY_COMPLETE;
}

static uint16_t number_at(const char *bytes)
{
    return (unsigned char)bytes[0] << 8 | (unsigned char)bytes[1];
}

static struct ip ip_at(const char *bytes, size_t size)
{
    struct ip ip = {.bits.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(ip.bits.s6_addr + sizeof ip - size, bytes, size);
    return ip;
}

/* The TLVs after the addresses are ignored. */
static bool parse_v2_addresses(unsigned char kind, struct slice block, struct peers *peers)
{
    unsigned family = kind >> 4;
    if (family > V2_UNIX || (kind & 0xf) > V2_DATAGRAM)
        return false;
    if ((family != V2_INET && family != V2_INET6) || (kind & 0xf) != V2_STREAM)
        return true;
    size_t size = family == V2_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    if (block.length < 2 * size + 4)
        return false;
    *peers = (struct peers){ip_at(block.data, size), ip_at(block.data + size, size),
                            number_at(block.data + 2 * size), number_at(block.data + 2 * size + 2)};
    return true;
}

static enum proxy_parse_status parse_v2(struct slice *input, struct peers *peers)
{
    if (input->length < V2_FIXED_LENGTH)
        return PROXY_INCOMPLETE;
    char command = input->data[12];
    struct slice block = {input->data + V2_FIXED_LENGTH, number_at(input->data + 14)};
    if ((command != V2_LOCAL && command != V2_PROXY) ||
        V2_FIXED_LENGTH + block.length > PROXY_MAX_HEADER)
        return PROXY_MALFORMED;
    if (input->length < V2_FIXED_LENGTH + block.length)
        return PROXY_INCOMPLETE;
    if (command == V2_PROXY && !parse_v2_addresses(input->data[13], block, peers))
        return PROXY_MALFORMED;
    *input = slice_from(*input, V2_FIXED_LENGTH + block.length);
    return PROXY_COMPLETE;
}

enum proxy_parse_status proxy_header_parse(struct slice *input, struct peers *peers)
{
    struct peers found = *peers;
    enum proxy_parse_status status =
        could_start_with(*input, v1_signature)   ? parse_v1(input, &found)
        : could_start_with(*input, v2_signature) ? parse_v2(input, &found)
                                                 : PROXY_MALFORMED;
    if (status == PROXY_COMPLETE)
        *peers = found;
    return status;
}

static void add(struct proxy_header *header, const void *bytes, size_t length)
{
    memcpy(header->bytes + header->length, bytes, length);
    header->length += length;
}

static void format_v1(struct proxy_header *header, const struct peers *peers, size_t size)
{
    char source[INET6_ADDRSTRLEN];
    char destination[INET6_ADDRSTRLEN];
    int family = size == sizeof(struct in_addr) ? AF_INET : AF_INET6;
    size_t skipped = sizeof(struct ip) - size;
    if (size == 0 ||
        !inet_ntop(family, peers->client.bits.s6_addr + skipped, source, sizeof source) ||
        !inet_ntop(family, peers->local.bits.s6_addr + skipped, destination, sizeof destination))
        add(header, "PROXY UNKNOWN\r\n", strlen("PROXY UNKNOWN\r\n"));
    else
        header->length =
            snprintf(header->bytes, sizeof header->bytes, "PROXY TCP%c %.39s %.39s %hu %hu\r\n",
                     family == AF_INET ? '4' : '6', source, destination, peers->client_port,
                     peers->local_port);
}

static void format_v2(struct proxy_header *header, const struct peers *peers, size_t size)
{
    add(header, v2_signature.data, v2_signature.length);
    if (size == 0) {
        add(header, (unsigned char[]){V2_LOCAL, V2_UNSPECIFIED, 0, 0}, 4);
        return;
    }
    unsigned family = size == sizeof(struct in_addr) ? V2_INET : V2_INET6;
    add(header, (unsigned char[]){V2_PROXY, family << 4 | V2_STREAM, 0, 2 * size + 4}, 4);
    add(header, peers->client.bits.s6_addr + sizeof(struct ip) - size, size);
    add(header, peers->local.bits.s6_addr + sizeof(struct ip) - size, size);
    add(header, (uint16_t[]){htons(peers->client_port), htons(peers->local_port)}, 4);
}

struct proxy_header proxy_header_format(enum proxy_version version, const struct peers *peers)
{
    struct proxy_header header = {.length = 0};
    size_t size = !ip_is_known(&peers->client)                          ? 0
                  : ip_is_v4(&peers->client) && ip_is_v4(&peers->local) ? sizeof(struct in_addr)
                                                                        : sizeof(struct in6_addr);
    if (version == PROXY_V1)
        format_v1(&header, peers, size);
    else if (version == PROXY_V2)
        format_v2(&header, peers, size);
    return header;
}
