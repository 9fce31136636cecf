#include <sys/socket.h>
#include <unistd.h>

#include "http/h1/conn.h"
#include "messages.h"

#define GET "GET / HTTP/1.1\r\nHost: a\r\n"
#define CHUNKED "PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n"

static struct loop loop;
static struct conn_context streams;
static struct h1_context storage;

struct reader {
    struct h1_conn h1;
    int peer;
    enum channel_status verdict;
    struct text seen;
    size_t whole_length; /* of `seen`, up to the end of the last whole message */
};

static void note_piece(struct reader *reader, const struct piece *piece)
{
    if (piece->head && piece->head->status != 0)
        text_printf(&reader->seen, "<%u>", piece->head->status);
    else if (piece->head)
        text_printf(&reader->seen, "<%.*s>", SLICE_ARGS(piece->head->target));
    text_add(&reader->seen, piece->data);
    if (piece->trailers)
        describe_fields(piece->trailers, &reader->seen);
    if (piece->is_last) {
        reader->whole_length = reader->seen.length;
        reader->h1.write_state = H1_DONE; /* as if the other message had been sent */
        h1_next_exchange(&reader->h1);
    }
}

static void read_all(void *owner)
{
    struct reader *reader = owner;
    struct piece piece;
    while (reader->verdict == CHANNEL_BLOCKED) {
        enum channel_status status = channel_read(&reader->h1.channel, &piece);
        if (status != CHANNEL_PIECE) {
            reader->verdict = status;
            return;
        }
        note_piece(reader, &piece);
    }
}

static void open_reader(struct reader *reader, bool faces_client)
{
    int ends[2];
    HOLDS(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    *reader = (struct reader){.peer = ends[1], .verdict = CHANNEL_BLOCKED};
    h1_init(&reader->h1, &storage, faces_client);
    channel_attach(&reader->h1.channel, read_all, reader);
    HOLDS(conn_open(&reader->h1.conn, &streams, ends[0], h1_on_ready));
}

static void turn(void)
{
    HOLDS(event_base_loop(loop.base, EVLOOP_ONCE | EVLOOP_NONBLOCK) == 0);
}

/* Two connections take turns, so that each loses the shared buffer between its reads. */
static void read_in_parts(struct slice bytes, struct random *random, uint32_t largest,
                          const char *messages, enum channel_status verdict)
{
    struct reader readers[2];
    struct slice rests[2] = {bytes, bytes};
    for (size_t i = 0; i < 2; i++)
        open_reader(&readers[i], !slice_starts_with(bytes, "HTTP/"));
    for (size_t i = 0; rests[0].length + rests[1].length > 0; i = !i) {
        size_t size = 1 + random_below(random, largest);
        size = readers[i].verdict == CHANNEL_BLOCKED ? MIN(size, rests[i].length) : 0;
        HOLDS(write(readers[i].peer, rests[i].data, size) == (ssize_t)size);
        rests[i] = slice_from(rests[i], size > 0 ? size : rests[i].length);
        turn();
    }
    for (struct reader *reader = readers; reader < readers + 2; reader++) {
        close(reader->peer);
        turn();
        text_truncate(&reader->seen, reader->whole_length);
        if (reader->verdict != verdict || !slice_is(text_slice(&reader->seen), messages))
            ck_abort_msg("in parts of up to %u: '%.200s', then %d", largest,
                         text_string(&reader->seen), reader->verdict);
        h1_close(&reader->h1, false);
        text_free(&reader->seen);
    }
}

static const struct {
    const char *bytes; /* a ~ stands for `padding` letters */
    size_t padding;
    const char *messages; /* only the complete messages */
    enum channel_status verdict;
} pipelines[] = {
    {GET "\r\nPUT /b HTTP/1.1\nHost: a\nContent-Length: 3\n\nabc\r\n" CHUNKED
         "1;x\r\nd\r\n2\r\nef\r\n0\r\nT: 1\r\nHost: b\r\n\r\n"
         "GET http://b/c HTTP/1.1\r\nHost: a\r\n\r\n\r\n",
     0, "</></b>abc</>defT=1;</c>", CHANNEL_CLOSED},
    {GET "Cookie: ~\r\n\r\n" CHUNKED "0\r\nT: ~\r\n\r\n" GET "\r\n", 16384, "</></>T=~;</>",
     CHANNEL_CLOSED},
    {CHUNKED "11170\r\n~\r\n11170\r\n~\r\n0\r\n\r\n" GET "\r\n", 70000, "</>~~</>", CHANNEL_CLOSED},
    {GET "Connection: close\r\n\r\n" GET "\r\n", 0, "</>", CHANNEL_BLOCKED},
    {GET "\r\n" GET, 0, "</>", CHANNEL_TRUNCATED},
    {GET "Content-Length: 4\r\n\r\nabc", 0, "", CHANNEL_TRUNCATED},
    {CHUNKED "1\r\na\r\n0\r\n", 0, "", CHANNEL_TRUNCATED},
    {GET "\r\n" GET "Host: b\r\n\r\n" GET "\r\n", 0, "</>", CHANNEL_MALFORMED},
    {GET "A: ~\rb\r\n\r\n", 2000, "", CHANNEL_MALFORMED},
    {CHUNKED "1\r\nab\r\n0\r\n\r\n" GET "\r\n", 0, "", CHANNEL_MALFORMED},
    {CHUNKED "1;~\r\na\r\n0\r\n\r\n", 5000, "", CHANNEL_MALFORMED},
    {CHUNKED "0\r\n" GET "\r\n", 0, "", CHANNEL_MALFORMED},
    {GET "\r\nGET /~ HTTP/1.1\r\n", HTTP_MAX_TARGET, "</>", CHANNEL_TARGET_TOO_LONG},
    {GET "\r\n" GET "A: ~", HTTP_MAX_HEAD, "</>", CHANNEL_HEAD_TOO_LARGE},
    {CHUNKED "0\r\nA: ~\r\n\r\n", HTTP_MAX_HEAD, "", CHANNEL_HEAD_TOO_LARGE},
    {"HTTP/1.1 100 Continue\r\n\r\n" OK "Content-Length: 1\r\n\r\na"
     "HTTP/1.1 304\r\nContent-Length: 9\r\n\r\n" OK "\r\nto the end",
     0, "<100><200>a<304><200>to the end", CHANNEL_BLOCKED},
    {"HTTP/1.1 101\r\nUpgrade: u\r\n\r\n" OK, 0, "<101>" OK, CHANNEL_BLOCKED},
    {OK "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n", 0, "", CHANNEL_TRUNCATED},
    {OK "Content-Length: 1\r\n\r\nab", 0, "<200>a", CHANNEL_MALFORMED},
};

static struct text padded(const char *pattern, size_t padding)
{
    struct text text = {0};
    for (const char *c = pattern; *c; c++)
        text_add_repeated(&text, *c == '~' ? 'a' : *c, *c == '~' ? padding : 1);
    return text;
}

TEST_EACH(a_stream_gives_the_same_messages_and_verdict_however_it_is_split, pipelines)
{
    ck_assert(loop_init(&loop));
    conn_context_init(&streams, &loop);
    struct text bytes = padded(pipelines[_i].bytes, pipelines[_i].padding);
    struct text messages = padded(pipelines[_i].messages, pipelines[_i].padding);
    struct random random = {1};
    for (uint32_t largest = 1 + bytes.length / 1000; largest < 100000; largest += 1 + largest / 4)
        read_in_parts(text_slice(&bytes), &random, largest, text_string(&messages),
                      pipelines[_i].verdict);
    text_free(&bytes);
    text_free(&messages);
    h1_context_free(&storage);
    conn_context_finish(&streams);
    loop_finish(&loop);
}
