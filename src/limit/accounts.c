#include "limit/accounts.h"

#include <stdlib.h>

#define INITIAL_CHAINS 4

bool accounts_init(struct accounts *accounts)
{
    *accounts = (struct accounts){.chains = calloc(INITIAL_CHAINS, sizeof(struct account *))};
    accounts->base_size = accounts->chains ? INITIAL_CHAINS : 0;
    return accounts->chains != NULL;
}

void accounts_free(struct accounts *accounts)
{
    free(accounts->chains);
}

static size_t chain_count(const struct accounts *accounts)
{
    return accounts->base_size + accounts->split;
}

static struct account **chain_of(const struct accounts *accounts, uint64_t fingerprint)
{
    size_t at = fingerprint & (accounts->base_size - 1);
    return &accounts
                ->chains[at < accounts->split ? fingerprint & (accounts->base_size * 2 - 1) : at];
}

static void link_account(struct accounts *accounts, struct account *account)
{
    struct account **chain = chain_of(accounts, account->fingerprint);
    account->next = *chain;
    *chain = account;
}

static void split_one_chain(struct accounts *accounts)
{
    if (accounts->split == 0) {
        struct account **doubled =
            reallocarray(accounts->chains, accounts->base_size * 2, sizeof(struct account *));
        if (!doubled)
            return; /* the table still works, with longer chains */
        accounts->chains = doubled;
    }
    struct account *account = accounts->chains[accounts->split];
    accounts->chains[accounts->split] = NULL;
    accounts->chains[chain_count(accounts)] = NULL;
    if (++accounts->split == accounts->base_size) {
        accounts->base_size *= 2;
        accounts->split = 0;
    }
    for (struct account *next; account; account = next) {
        next = account->next;
        link_account(accounts, account);
    }
}

struct account *accounts_find(const struct accounts *accounts, uint64_t fingerprint)
{
    struct account *account = *chain_of(accounts, fingerprint);
    while (account && account->fingerprint != fingerprint)
        account = account->next;
    return account;
}

struct account *accounts_add(struct accounts *accounts, uint64_t fingerprint)
{
    struct account *account = calloc(1, sizeof *account);
    if (!account)
        return NULL;
    account->fingerprint = fingerprint;
    link_account(accounts, account);
    if (++accounts->count > chain_count(accounts))
        split_one_chain(accounts);
    return account;
}

void accounts_each_in_group(struct accounts *accounts, size_t group, size_t group_count,
                            void (*visit)(struct account *, void *), void *context)
{
    for (size_t chain = group; chain < chain_count(accounts); chain += group_count) {
        for (struct account *account = accounts->chains[chain]; account; account = account->next)
            visit(account, context);
    }
}

size_t accounts_sweep(struct accounts *accounts, size_t chains,
                      bool (*should_keep)(struct account *, void *), void *context)
{
    size_t before = accounts->count;
    for (chains = MIN(chains, chain_count(accounts)); chains > 0; chains--) {
        accounts->sweep_at = (accounts->sweep_at + 1) % chain_count(accounts);
        for (struct account **link = &accounts->chains[accounts->sweep_at]; *link;) {
            struct account *account = *link;
            if (should_keep(account, context)) {
                link = &account->next;
                continue;
            }
            *link = account->next;
            free(account);
            accounts->count--;
        }
    }
    return before - accounts->count;
}
