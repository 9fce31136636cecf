#include "io/backlog_peers.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

/* The search gives up after this many accepted connections of other clients. */
#define MAX_CONNECTIONS 4096

/* The kernel runs this program on each socket. An operation jumps ahead by `yes` or `no` bytes. A
 * jump to the end reports the socket, and a jump beyond the end skips it. */
struct filter {
    struct inet_diag_bc_op from_port[2]; /* the second one holds the port */
    struct inet_diag_bc_op to_port[2];
    struct inet_diag_bc_op is_client;
    uint8_t client[sizeof(struct inet_diag_hostcond) + sizeof(struct in6_addr)];
    struct inet_diag_bc_op skip;
};

#define JUMP_TO_END(field) (sizeof(struct filter) - offsetof(struct filter, field))
#define JUMP_BEYOND_END(field) (JUMP_TO_END(field) + sizeof(struct inet_diag_bc_op))

/* TCPDIAG_GETSOCK covers IPv4 and IPv6 sockets in one walk. */
struct request {
    struct nlmsghdr header;
    struct inet_diag_req query;
    struct nlattr attribute;
    struct filter filter;
};

/* An IPv4 condition also matches the mapped addresses of an IPv6 socket. */
static struct filter filter_for(const struct ip *client, uint16_t first_port, uint16_t last_port)
{
    struct filter filter = {
        .from_port = {{INET_DIAG_BC_S_GE, sizeof filter.from_port, JUMP_BEYOND_END(from_port)},
                      {.no = first_port}},
        .to_port = {{INET_DIAG_BC_S_LE, sizeof filter.to_port, JUMP_BEYOND_END(to_port)},
                    {.no = last_port}},
        .is_client = {INET_DIAG_BC_D_COND, sizeof filter.is_client + sizeof filter.client,
                      JUMP_TO_END(is_client)},
        .skip = {INET_DIAG_BC_JMP, sizeof filter.skip, JUMP_BEYOND_END(skip)},
    };
    bool is_v4 = ip_is_v4(client);
    struct inet_diag_hostcond condition = {
        .family = is_v4 ? AF_INET : AF_INET6, .prefix_len = is_v4 ? 32 : 64, .port = -1};
    size_t length = is_v4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    memcpy(filter.client, &condition, sizeof condition);
    memcpy(filter.client + sizeof condition, client->bits.s6_addr + sizeof client->bits - length,
           length);
    return filter;
}

/* Whether every reported socket has been accepted. Until then, a socket has no inode. */
static bool are_all_accepted(int fd)
{
    for (size_t count = 0; count < MAX_CONNECTIONS;) {
        _Alignas(struct nlmsghdr) char reply[8192];
        ssize_t length = recv(fd, reply, sizeof reply, 0);
        if (length <= 0)
            return false;
        for (struct nlmsghdr *message = (struct nlmsghdr *)reply; NLMSG_OK(message, length);
             message = NLMSG_NEXT(message, length), count++) {
            if (message->nlmsg_type == NLMSG_DONE)
                return message->nlmsg_len >= NLMSG_LENGTH(sizeof(int)) &&
                       *(const int *)NLMSG_DATA(message) == 0;
            if (message->nlmsg_type != TCPDIAG_GETSOCK ||
                message->nlmsg_len < NLMSG_LENGTH(sizeof(struct inet_diag_msg)) ||
                ((const struct inet_diag_msg *)NLMSG_DATA(message))->idiag_inode == 0)
                return false;
        }
    }
    return false;
}

bool backlog_has_only(const struct ip *client, uint16_t first_port, uint16_t last_port)
{
    struct request request = {
        .header = {.nlmsg_len = sizeof request,
                   .nlmsg_type = TCPDIAG_GETSOCK,
                   .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
        .query = {.idiag_states = 1 << TCP_ESTABLISHED | 1 << TCP_CLOSE_WAIT},
        .attribute = {sizeof request.attribute + sizeof request.filter, INET_DIAG_REQ_BYTECODE},
        .filter = filter_for(client, first_port, last_port),
    };
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0)
        return false;
    bool has_only = send(fd, &request, sizeof request, 0) == sizeof request && are_all_accepted(fd);
    close(fd);
    return has_only;
}
