#include "limit/redis/redis_errors.h"

#include "base/macros.h"

#define MAX_ERROR_LENGTH 110

static const struct {
    const char *codes[4];
    const char *advice;
} kinds[] = {
    {{"MOVED ", "ASK ", "CROSSSLOT ", "TRYAGAIN "},
     "it is a node of a Redis Cluster, which is not supported: use a single Redis"},
    {{"CLUSTERDOWN "}, "it is a node of a Redis Cluster that is down: use a single Redis"},
    {{"READONLY ", "MASTERDOWN "}, "it is a replica: point redis.address at the master"},
    {{"LOADING "}, "it is still starting"},
    {{"NOAUTH "}, "set redis.password"},
    {{"WRONGPASS "}, "check redis.user and redis.password"},
    {{"NOPERM "}, "let redis.user run scripts on the keys under redis.prefix"},
    {{"OOM "}, "it has reached its maxmemory"},
    {{"MISCONF "}, "it refuses writes, since it cannot save to disk"},
    {{"NOREPLICAS "}, "it refuses writes until its replicas are back"},
    {{"BUSY "}, "another client's script is holding it up"},
    {{"WRONGTYPE "}, "something else writes keys under redis.prefix"},
    {{"DENIED "}, "its protected mode refuses this host"},
    {{"ERR "}, ""},
    {{"cannot resolve "}, ""},
};

struct redis_error redis_error_of(const char *message)
{
    /* The error for an unknown command quotes the arguments, and those of AUTH are secret. */
    const char *arguments = strstr(message, ", with args");
    struct slice text = arguments ? slice_between(message, arguments) : slice_of(message);
    text.length = MIN(text.length, MAX_ERROR_LENGTH);
    text.length -= text.length > 0 && text.data[text.length - 1] == '.';
    for (size_t i = 0; i < LENGTH_OF(kinds); i++) {
        for (size_t j = 0; j < LENGTH_OF(kinds[i].codes) && kinds[i].codes[j]; j++) {
            if (slice_starts_with(text, kinds[i].codes[j]))
                return (struct redis_error){text, kinds[i].advice, 1U << i};
        }
    }
    return (struct redis_error){text, "", 1U << LENGTH_OF(kinds)};
}
