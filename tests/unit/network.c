#include <stdio.h>

#include "base/networks.h"
#include "base/random.h"
#include "io/proxy_header.h"
#include "unit.h"

static const char *const networks[][2] = {
    {"10.1.2.3/8", "10.0.0.0/8"},
    {"10.1.2.3", "10.1.2.3/32"},
    {"0.0.0.0/0", "0.0.0.0/0"},
    {"2001:db8:ffff::/33", "2001:db8:8000::/33"},
    {"::ffff:10.0.0.0/104", "10.0.0.0/8"},
    {"::/0", "::/0"},
    {"::/80", "::/80"},
    {"unix", "unix"},
    {"10.0.0.0/33", "refused"},
    {"::/129", "refused"},
    {"10.0.0.0/", "refused"},
    {"10.0.0/8", "refused"},
};

TEST_EACH(a_network_is_read_without_its_host_bits, networks)
{
    struct network network;
    struct network_text text = {"refused"};
    if (network_parse(slice_of(networks[_i][0]), &network))
        text = network_format(&network);
    ck_assert_str_eq(text.string, networks[_i][1]);
}

static struct network network_at(unsigned host, unsigned host_bits)
{
    char text[40];
    struct network network;
    snprintf(text, sizeof text, "10.0.0.%u/%u", host, 32 - host_bits);
    HOLDS(network_parse(slice_of(text), &network));
    return network;
}

TEST(a_tidied_set_holds_just_the_addresses_of_its_networks)
{
    struct random random = {1};
    for (int round = 0; round < 200; round++) {
        struct network items[12];
        network_set set = {items, random_below(&random, LENGTH_OF(items) + 1)};
        bool is_held[256] = {0};
        for (size_t i = 0; i < set.count; i++) {
            unsigned host = random_below(&random, 256);
            unsigned bits = random_below(&random, 7);
            items[i] = network_at(host, bits);
            memset(is_held + (host >> bits << bits), true, 1U << bits);
        }
        networks_normalise(&set);
        for (unsigned host = 0; host < 256; host++) {
            struct network single = network_at(host, 0);
            HOLDS(networks_contain(&set, &single.first) == is_held[host]);
        }
    }
}

static const struct {
    const char *networks;
    const char *client;
    bool is_held;
} memberships[] = {
    {"::/0", "2001:db8::1", true},
    {"::/0", "::1", true},
    {"::/0", "192.0.2.1", false},
    {"::/0", "::ffff:192.0.2.1", false},
    {"::/0", "unix", false},
    {"::/64", "192.0.2.1", false},
    /* These ranges end at the last IPv4-mapped address. */
    {"::/80", "::1", true},
    {"::/80", "::fffe:ffff:ffff", true},
    {"::/80", "::1:0:0:0", false},
    {"::/80", "255.255.255.255", false},
    {"::/80", "unix", false},
    {"::8000:0:0/81", "::8000:0:1", true},
    {"::fffe:0:0/95", "::fffe:0:1", true},
    {"::fffe:0:0/95", "192.0.2.1", false},
    {"::/80 ::2 unix", "::3", true},
    {"::/80 ::/96 10.0.0.0/8", "::1:0:0", true},
    {"::/80 0.0.0.0/0", "::1", true},
    {"::/80 0.0.0.0/0", "192.0.2.1", true},
    {"0.0.0.0/0", "::ffff:192.0.2.1", true},
    {"0.0.0.0/0", "::1", false},
    {"0.0.0.0/0", "unix", false},
    {"unix", "unix", true},
    {"unix", "::1", false},
    {"::/0 unix 10.0.0.0/8", "unix", true},
    {"::/0 unix 10.0.0.0/8", "10.0.0.1", true},
    {"::/0 unix 10.0.0.0/8", "ffff::1", true},
    {"::/0 unix 10.0.0.0/8", "11.0.0.1", false},
};

TEST_EACH(a_network_holds_only_clients_of_its_own_family, memberships)
{
    struct network items[3];
    network_set set = {items, 0};
    for (struct slice rest = slice_of(memberships[_i].networks); rest.length > 0;)
        ck_assert(network_parse(slice_split(&rest, ' '), &items[set.count++]));
    networks_normalise(&set);
    struct network client;
    ck_assert(network_parse(slice_of(memberships[_i].client), &client));
    ck_assert(networks_contain(&set, &client.first) == memberships[_i].is_held);
}

TEST(an_ipv4_network_does_not_cover_an_ipv6_network_with_the_same_last_address)
{
    struct network ipv4;
    struct network ipv6;
    ck_assert(network_parse(slice_of("0.0.0.0/0"), &ipv4));
    ck_assert(network_parse(slice_of("::/80"), &ipv6));
    ck_assert(!networks_cover(&(network_set){&ipv4, 1}, &ipv6));
    ck_assert(!networks_cover(&(network_set){&ipv6, 1}, &ipv4));
}

#define V2 "\r\n\r\n\0\r\nQUIT\n"
#define V2_ADDRESSES "\1\2\3\4\5\6\7\10\0\11\1\0"
#define UNCHANGED "9.9.9.9 9 9.9.9.9 9"

static const struct {
    struct slice bytes;
    const char *peers; /* NULL if malformed */
} headers[] = {
    {BYTES("PROXY TCP4 1.2.3.4 5.6.7.8 9 65535\r\n"), "1.2.3.4 9 5.6.7.8 65535"},
    {BYTES("PROXY TCP6 ::1 2001:db8::2 1 2\r\n"), "::1 1 2001:db8::2 2"},
    {BYTES("PROXY UNKNOWN whatever\r\n"), UNCHANGED},
    {BYTES(V2 "\x21\x11\0\14" V2_ADDRESSES), "1.2.3.4 9 5.6.7.8 256"},
    {BYTES(V2 "\x21\x11\0\20" V2_ADDRESSES "\4\0\1x"), "1.2.3.4 9 5.6.7.8 256"},
    {BYTES(V2 "\x20\x11\0\14" V2_ADDRESSES), UNCHANGED},
    {BYTES(V2 "\x21\0\0\0"), UNCHANGED},
    {BYTES("GET"), NULL},
    {BYTES("PROXY TCP4 1.2.3.4 5.6.7.8 1 2\n"), NULL},
    {BYTES("PROXY TCP4 1.2.3.4 ::1 1 2\r\n"), NULL},
    {BYTES("PROXY TCP4 1.2.3.4 5.6.7.8 1 65536\r\n"), NULL},
    {BYTES("PROXY TCP4 1.2.3.4 5.6.7.8 1 2 3\r\n"), NULL},
    {BYTES("PROXY UNKNOWN 456789 123456789 123456789 123456789 123456789 "
           "123456789 123456789 123456789 123456789 123456\r\n"),
     NULL},
    {BYTES(V2 "\x22\x11\0\14" V2_ADDRESSES), NULL},
    {BYTES(V2 "\x21\x21\0\14" V2_ADDRESSES), NULL},
    {BYTES(V2 "\x21\x41\0\14" V2_ADDRESSES), NULL},
    {BYTES(V2 "\x21\x11\xff\xff"), NULL},
};

TEST_EACH(a_proxy_header_reads_the_same_wherever_it_is_split, headers)
{
    struct slice header = headers[_i].bytes;
    char bytes[200];
    memcpy(mempcpy(bytes, header.data, header.length), "data", sizeof "data");
    for (size_t length = 0; length <= header.length + 4; length++) {
        struct peers peers = {.client_port = 9, .local_port = 9};
        HOLDS(ip_parse(slice_of("9.9.9.9"), &peers.client));
        peers.local = peers.client;
        struct slice input = {bytes, length};
        enum proxy_parse_status status = proxy_header_parse(&input, &peers);
        bool is_whole = headers[_i].peers && length >= header.length;
        if (headers[_i].peers)
            HOLDS(status == (is_whole ? PROXY_COMPLETE : PROXY_INCOMPLETE));
        else
            HOLDS(status == PROXY_MALFORMED ||
                  (status == PROXY_INCOMPLETE && length < header.length));
        HOLDS(input.length == length - (is_whole ? header.length : 0));
        char text[120];
        snprintf(text, sizeof text, "%s %u %s %u", ip_format(&peers.client).string,
                 peers.client_port, ip_format(&peers.local).string, peers.local_port);
        ck_assert_str_eq(text, is_whole ? headers[_i].peers : UNCHANGED);
    }
}

static struct ip random_ip(struct random *random)
{
    struct ip ip = {.bits.s6_addr = {[10] = 0xff, [11] = 0xff}};
    for (size_t i = random_below(random, 2) ? 12 : 0; i < sizeof ip; i++)
        ip.bits.s6_addr[i] = random_next(random);
    return ip;
}

TEST_TIMES(a_written_proxy_header_reads_back_the_same, 2)
{
    struct random random = {1};
    for (int i = 0; i < 2000; i++) {
        struct peers sent = {.client = random_ip(&random), .client_port = i * 33};
        sent.local = random_ip(&random);
        sent.local_port = random_next(&random);
        struct proxy_header header = proxy_header_format(PROXY_V1 + _i, &sent);
        struct slice input = {header.bytes, header.length};
        struct peers read = {0};
        HOLDS(proxy_header_parse(&input, &read) == PROXY_COMPLETE && input.length == 0);
        HOLDS(IN6_ARE_ADDR_EQUAL(&read.client.bits, &sent.client.bits));
        HOLDS(IN6_ARE_ADDR_EQUAL(&read.local.bits, &sent.local.bits));
        HOLDS(read.client_port == sent.client_port && read.local_port == sent.local_port);
    }
}

static const struct slice clientless[] = {
    [PROXY_OFF] = BYTES(""),
    [PROXY_V1] = BYTES("PROXY UNKNOWN\r\n"),
    [PROXY_V2] = BYTES(V2 "\x20\0\0\0"),
};

TEST_EACH(a_proxy_header_without_a_client_names_nobody, clientless)
{
    struct proxy_header header = proxy_header_format(_i, &(struct peers){0});
    ck_assert(slice_equal((struct slice){header.bytes, header.length}, clientless[_i]));
}
