#include "daemon/runtime/state_entries.h"

#include <inttypes.h>

#include "base/words.h"
#include "daemon/runtime/state_dns.h"
#include "limit/limiter_save.h"

/* The entry that is being put together. */
struct draft {
    struct state_entries *entries;
    struct text key;
    struct text lines;
};

static void begin_entry(struct draft *draft, const char *kind, const char *name)
{
    text_clear(&draft->key);
    text_clear(&draft->lines);
    text_add_string(&draft->key, kind);
    words_add(&draft->key, name);
}

static void end_entry(struct draft *draft, struct limiter *limiter)
{
    struct state_entries *entries = draft->entries;
    struct state_entry *entry = &entries->all.items[entries->all.count++];
    *entry = (struct state_entry){ARENA_JOIN(&entries->arena, text_slice(&draft->key)),
                                  ARENA_JOIN(&entries->arena, text_slice(&draft->lines)),
                                  limiter ? limiter_hold(limiter) : NULL};
    if (draft->key.failed || draft->lines.failed || entries->arena.failed ||
        !table_put(&entries->by_key, entry->key, entry))
        entries->arena.failed = true;
}

bool state_entries_init(struct state_entries *entries, const struct runtime *runtime,
                        nanos min_period)
{
    *entries = (struct state_entries){0};
    ARENA_ARRAY(&entries->arena, entries->all,
                runtime->overrides.by_key.count + runtime->discovery.by_text.count +
                    runtime->current->limits.count);
    if (entries->arena.failed)
        return false;
    struct draft draft = {.entries = entries};
    LIST_EACH (node, &runtime->overrides.all) {
        const struct override *override = CONTAINER_OF(node, struct override, link);
        begin_entry(&draft, "override", override->pool);
        words_add(&draft.key, override->backend);
        text_printf(&draft.lines, "%s %s %d\n", text_string(&draft.key),
                    admin_state_names[override->admin_state], override->weight);
        end_entry(&draft, NULL);
    }
    LIST_EACH (node, &runtime->discovery.names) {
        const struct dns_name *name = CONTAINER_OF(node, struct dns_name, link);
        begin_entry(&draft, "name", name->text);
        state_write_name(name, &draft.lines);
        end_entry(&draft, NULL);
    }
    ARRAY_EACH (limit, runtime->current->limits) {
        if (limit->config->rate.period < min_period)
            continue;
        begin_entry(&draft, "limit", limit->config->section.name);
        text_printf(&draft.lines, "%s %" PRIx64 "\n", text_string(&draft.key),
                    limit->state->secret);
        end_entry(&draft, limit->state->limiter);
    }
    text_free(&draft.key);
    text_free(&draft.lines);
    return !entries->arena.failed;
}

void state_entries_free(struct state_entries *entries)
{
    ARRAY_EACH (entry, entries->all)
        limiter_free(entry->limiter);
    table_free(&entries->by_key);
    arena_free(&entries->arena);
    *entries = (struct state_entries){0};
}

/* This may run millions of times with a limiter's lock held, so it avoids printf. */
static void write_use(uint64_t fingerprint, double amount, nanos at, void *out)
{
    text_add_string(out, "use ");
    text_add_number(out, fingerprint, 16, 0);
    text_add_string(out, " ");
    text_add_number(out, (uint64_t)(amount * 1e6 + 0.5), 16, 0);
    text_add_string(out, " ");
    text_add_number(out, at, 16, 0);
    text_add_string(out, "\n");
}

static void write_forget_key(uint64_t fingerprint, void *out)
{
    text_add_string(out, "forget key ");
    text_add_number(out, fingerprint, 16, 0);
    text_add_string(out, "\n");
}

static void write_forget(const struct state_entry *entry, struct text *out)
{
    text_printf(out, "forget %.*s\n", SLICE_ARGS(entry->key));
}

typedef void account_walk(struct limiter *, nanos now, const struct account_visitor *);

static void write_entry(const struct state_entry *entry, account_walk *walk, nanos now,
                        struct text *out)
{
    text_add(out, entry->lines);
    if (entry->limiter)
        walk(entry->limiter, now, &(struct account_visitor){write_forget_key, write_use, out});
}

void state_entries_write(const struct state_entries *entries, nanos now, struct text *out)
{
    ARRAY_EACH (entry, entries->all)
        write_entry(entry, limiter_each_use, now, out);
}

void state_entries_save_all(const struct state_entries *entries, nanos now, struct text *out)
{
    ARRAY_EACH (entry, entries->all)
        write_entry(entry, limiter_save_all, now, out);
}

void state_entries_save_changes(const struct state_entries *entries,
                                const struct state_entries *saved, bool with_accounts, nanos now,
                                struct text *out)
{
    ARRAY_EACH (old, saved->all) {
        if (!table_get(&entries->by_key, old->key))
            write_forget(old, out);
    }
    ARRAY_EACH (entry, entries->all) {
        const struct state_entry *old = table_get(&saved->by_key, entry->key);
        bool saves_accounts = with_accounts && entry->limiter;
        if (!old || !slice_equal(old->lines, entry->lines) ||
            (saves_accounts && !limiter_tracks_changes(entry->limiter))) {
            if (old)
                write_forget(old, out);
            write_entry(entry, limiter_save_all, now, out);
        } else if (saves_accounts) {
            size_t start = out->length;
            write_entry(entry, limiter_save_changes, now, out);
            if (out->length == start + entry->lines.length)
                text_truncate(out, start); /* no account has changed */
        }
    }
}
