#include "auth/basic/htpasswd/users.h"

#include <stdlib.h>

#include "base/text_file.h"

#define MANY_COSTS 16

static void add_fault(struct user_faults *faults, unsigned line, const char *message)
{
    if (faults->count < MAX_USER_FAULTS)
        faults->items[faults->count++] = (struct user_fault){line, message};
}

static const char *check_name(struct slice name)
{
    if (name.length == 0)
        return "the user has no name; write NAME:HASH";
    if (name.length > MAX_USER_NAME_LENGTH)
        return "the user's name is over 255 bytes; use a shorter one";
    for (size_t i = 0; i < name.length; i++) {
        if ((unsigned char)name.data[i] < ' ' || name.data[i] == '\x7f')
            return "the user's name has a control character; remove it";
    }
    return NULL;
}

/* A third field or a comment may follow the hash. */
static struct slice hash_field(struct slice rest)
{
    struct slice field = text_file_trim(slice_split(&rest, ':'));
    size_t length = slice_length_before(field, " \t");
    if (slice_starts_with(slice_trim(slice_from(field, length)), "#"))
        field.length = length;
    return field;
}

/* These are the marks of a locked account in /etc/shadow. */
static bool is_locked(struct slice hash)
{
    return slice_is(hash, "*") || slice_is(hash, "!") || slice_starts_with(hash, "!$") ||
           slice_starts_with(hash, "!{");
}

static bool note_cost(struct users *users, const struct password_hash *hash, unsigned line)
{
    ARRAY_EACH (known, users->costs) {
        if (password_hash_costs_same(known, hash))
            return true;
    }
    struct password_hash *items =
        reallocarray(users->costs.items, users->costs.count + 1, sizeof *items);
    if (!items)
        return false;
    users->costs.items = items;
    items[users->costs.count++] = *hash;
    if (password_hash_weakness(hash))
        add_fault(&users->warnings, line, password_hash_weakness(hash));
    if (users->costs.count == MANY_COSTS)
        add_fault(&users->warnings, line,
                  "the file has many algorithms or costs, and a wrong password is hashed with each "
                  "of them; use fewer");
    return true;
}

/* A user whose hash has a fault is kept too, so that a later line cannot take the name. Returns
 * false when memory runs out. */
static bool add_user(struct users *users, struct slice line, unsigned number, const char **fault)
{
    bool has_colon = memchr(line.data, ':', line.length) != NULL;
    struct slice name = text_file_trim(slice_split(&line, ':'));
    *fault = has_colon ? check_name(name) : "the line has no colon; write NAME:HASH";
    if (*fault)
        return true;
    if (table_get(&users->by_name, name)) {
        add_fault(&users->warnings, number,
                  "an earlier line has this user, so this one is ignored; remove one of them");
        return true;
    }
    struct user *user = &users->items[users->count++];
    user->name = name;
    struct slice hash = hash_field(line);
    *fault = is_locked(hash) ? NULL : password_hash_parse(hash, &user->hash);
    return table_put(&users->by_name, name, user) &&
           (!user->hash.format || note_cost(users, &user->hash, number));
}

static bool add_users(struct users *users)
{
    size_t most = 1;
    for (struct slice rest = text_slice(&users->text); rest.length > 0;) {
        struct slice line = text_file_take_line(&rest);
        most += memchr(line.data, ':', line.length) != NULL;
    }
    if (!(users->items = calloc(most, sizeof *users->items)))
        return false;

    struct slice rest = text_slice(&users->text);
    for (unsigned number = 1; rest.length > 0; number++) {
        size_t unread = rest.length;
        struct slice line = text_file_take_line(&rest);
        bool has_end = line.length < unread;
        line = text_file_trim(line);
        const char *fault = NULL;
        if (line.length > 0 && line.data[0] != '#' && !add_user(users, line, number, &fault))
            return false;
        if (fault)
            add_fault(&users->errors, number, fault);
        users->is_cut_short = fault && !has_end;
    }
    return true;
}

struct users *users_parse(struct text *text)
{
    struct users *users = calloc(1, sizeof *users);
    if (!users) {
        text_free(text);
        return NULL;
    }
    users->references = 1;
    users->text = *text;
    *text = (struct text){0};
    const char *fault = text_file_decode(&users->text);
    if (fault)
        add_fault(&users->errors, 0, fault);
    if (!users->text.failed && (fault || add_users(users)))
        return users;
    users_release(users);
    return NULL;
}

struct users *users_retain(struct users *users)
{
    if (users)
        atomic_fetch_add(&users->references, 1);
    return users;
}

void users_release(struct users *users)
{
    if (!users || atomic_fetch_sub(&users->references, 1) > 1)
        return;
    table_free(&users->by_name);
    text_free(&users->text);
    free(users->costs.items);
    free(users->items);
    free(users);
}

struct user *users_find(const struct users *users, struct slice name)
{
    struct user *user = table_get(&users->by_name, name);
    return user && user->hash.format ? user : NULL;
}

/* Every refusal has hashed the password once at each cost: against the user's own hash at that
 * hash's cost, and against another user's at the rest. A hash that fails is not told apart there,
 * or one bad line would turn every refusal into an error. */
enum password_result users_verify(const struct users *users, struct slice name,
                                  struct slice password)
{
    const struct user *user = users_find(users, name);
    enum password_result result =
        user ? password_hash_verify(&user->hash, password) : PASSWORD_WRONG;
    if (result == PASSWORD_RIGHT)
        return result;
    ARRAY_EACH (other, users->costs) {
        if (!user || !password_hash_costs_same(other, &user->hash))
            (void)password_hash_verify(other, password);
    }
    return result;
}

void user_set_verified(struct user *user, const struct digest *digest)
{
    uint64_t words[LENGTH_OF(user->verified)];
    memcpy(words, digest->bytes, sizeof words);
    for (size_t i = 0; i < LENGTH_OF(words); i++)
        STORE_RELAXED(user->verified[i], words[i]);
}

bool user_is_verified(const struct user *user, const struct digest *digest)
{
    uint64_t words[LENGTH_OF(user->verified)];
    memcpy(words, digest->bytes, sizeof words);
    uint64_t difference = 0;
    for (size_t i = 0; i < LENGTH_OF(words); i++)
        difference |= LOAD_RELAXED(user->verified[i]) ^ words[i];
    return difference == 0;
}

void users_inherit(struct users *users, const struct users *earlier)
{
    ARRAY_EACH (user, *users) {
        const struct user *before = users_find(earlier, user->name);
        if (!before || !slice_equal(before->hash.text, user->hash.text))
            continue;
        for (size_t i = 0; i < LENGTH_OF(user->verified); i++)
            STORE_RELAXED(user->verified[i], LOAD_RELAXED(before->verified[i]));
    }
}
