#include "buffer/spool.h"
#include "base/random.h"
#include "buffer/budget.h"
#include "unit.h"

#define BODY_SIZE (3 << 20)

static struct loop loop;
static struct conn_cap descriptors;

static void stop_loop(void *unused UNUSED)
{
    loop.stopping = true;
}

static void await_disk(void)
{
    loop.stopping = false;
    loop_run(&loop);
}

static char byte_at(uint64_t offset)
{
    return (char)(offset * 2654435761U >> 13);
}

static void write_some(struct spool *spool, uint64_t *written, struct random *random)
{
    static char bytes[100000];
    size_t size = 1 + random_below(random, MIN(sizeof bytes, BODY_SIZE - *written));
    for (size_t i = 0; i < size; i++)
        bytes[i] = byte_at(*written + i);
    spool_write(spool, (struct slice){bytes, size});
    *written += size;
}

/* Waits for the disk instead, if the next bytes are there. */
static void read_some(struct spool *spool, uint64_t *read)
{
    struct slice bytes = spool_read(spool);
    ck_assert_int_eq(spool_failure(spool), 0);
    if (bytes.length == 0 && (spool_unread(spool) > 0 || !spool_make_room(spool)))
        await_disk();
    for (size_t i = 0; i < bytes.length; i++)
        HOLDS(bytes.data[i] == byte_at(*read + i));
    *read += bytes.length;
}

static const struct {
    struct buffers_config totals;
    bool is_read_once;
} spools[] = {
    {{.size = 1 << 30, .disk_size = 1 << 30}, false},
    {{.size = 1 << 30, .disk_size = 1 << 30}, true},
    {{.size = 0, .disk_size = 1 << 30}, false},
    {{.size = 1 << 30, .disk_size = 1 << 20}, true},
    {{.size = 0, .disk_size = 0}, true},
    {{.size = 1 << 30, .disk_size = 1 << 30, .dir = "/dev/null/none"}, true},
};

TEST_EACH(a_spool_gives_back_what_was_written_however_reads_and_writes_alternate, spools)
{
    loop = (struct loop){0};
    ck_assert(loop_init(&loop));
    budget_configure(&spools[_i].totals);
    struct random random = {_i};
    struct spool *spool = spool_create((struct spool_options){
        &loop, stop_loop, NULL, &descriptors, 1, .is_read_once = spools[_i].is_read_once});

    uint64_t written = 0;
    uint64_t read = 0;
    for (unsigned rewinds = spools[_i].is_read_once ? 0 : 3; read < BODY_SIZE;) {
        bool may_write = written < BODY_SIZE && spool_make_room(spool);
        if (may_write && random_below(&random, 4) > 0) {
            write_some(spool, &written, &random);
        } else if (rewinds > 0 && random_below(&random, 30) == 0) {
            spool_rewind(spool);
            read = 0;
            rewinds--;
        } else {
            read_some(spool, &read);
        }
        HOLDS(spool_unread(spool) == written - read);
        HOLDS(budget_usage().memory < 1 << 20);
    }

    spool_free(spool);
    ck_assert_uint_eq(budget_usage().memory, 0);
    ck_assert_uint_eq(descriptors.reserved_fds, 0);
    while (budget_usage().disk > 0) /* the test times out if the space is never given back */
        sched_yield();
    loop_finish(&loop);
}
