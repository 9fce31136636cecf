/* A listener's TLS, which hands out its current context. */
#include "io/tls/acme_certificates.h"
#include "io/tls/server_context.h"

static void finish_server(void *server)
{
    server_context_release(((struct tls_server *)server)->current);
}

struct tls_server *tls_server_create(struct arena *arena)
{
    struct tls_server *server = arena_take(arena, sizeof *server);
    if (server)
        *server = (struct tls_server){.lock = PTHREAD_MUTEX_INITIALIZER};
    return arena_adopt(arena, server, finish_server);
}

void tls_server_switch(const struct tls_server *shared, struct server_context *context)
{
    struct tls_server *server = (struct tls_server *)shared;
    pthread_mutex_lock(&server->lock);
    struct server_context *old = server->current;
    server->current = context;
    server->trust_id = context->trust_id;
    pthread_mutex_unlock(&server->lock);
    server_context_release(old);
}

struct server_context *tls_server_hold(const struct tls_server *shared)
{
    struct tls_server *server = (struct tls_server *)shared;
    pthread_mutex_lock(&server->lock);
    struct server_context *context = server->current;
    if (context)
        context->refs++;
    pthread_mutex_unlock(&server->lock);
    return context;
}

bool tls_server_has_certificate(const struct tls_server *server, struct slice name)
{
    if (server->options.acme_id && acme_id_has_name(server->options.acme_id, name))
        return true;
    struct server_context *context = tls_server_hold(server);
    bool has_file = context && cert_table_find(&context->certificates, name);
    server_context_release(context);
    return has_file;
}
