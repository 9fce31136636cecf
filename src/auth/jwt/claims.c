#include "auth/jwt/claims.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_CLAIMS_SIZE 65536
#define MAX_DEPTH 16

struct number_text {
    char string[32];
};

/* Uses no more digits than it takes to tell the number from any other, so that 1.1 stays 1.1. */
static void write_real(double number, struct number_text *buffer)
{
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(buffer->string, sizeof buffer->string, "%.*g", digits, number);
        if (strtod(buffer->string, NULL) == number)
            return;
    }
}

/* The text of a string, a number or a boolean. Returns NULL for any other value. */
static const char *text_of(const json_t *value, struct number_text *buffer)
{
    if (json_is_integer(value))
        snprintf(buffer->string, sizeof buffer->string, "%" JSON_INTEGER_FORMAT,
                 json_integer_value(value));
    else if (json_is_real(value))
        write_real(json_real_value(value), buffer);
    else if (json_is_boolean(value))
        return json_is_true(value) ? "true" : "false";
    else
        return json_string_value(value);
    return buffer->string;
}

static bool is_listed(const json_t *value, const string_list *list)
{
    ARRAY_EACH (item, *list) {
        if (json_is_string(value) && strcmp(json_string_value(value), *item) == 0)
            return true;
    }
    return false;
}

static bool has_audience(const json_t *audience, const string_list *accepted)
{
    for (size_t i = 0; i < json_array_size(audience); i++) {
        if (is_listed(json_array_get(audience, i), accepted))
            return true;
    }
    return is_listed(audience, accepted);
}

/* A claim's own name may hold dots, as a URL does. So the whole name is tried first. */
static const json_t *find_claim(const json_t *object, const char *name)
{
    const json_t *found = json_object_get(object, name);
    for (const char *dot = strchr(name, '.'); dot && !found; dot = strchr(dot + 1, '.')) {
        const json_t *inner = json_object_getn(object, name, dot - name);
        found = json_is_object(inner) ? find_claim(inner, dot + 1) : NULL;
    }
    return found;
}

/* A header cannot keep the spaces around a value, so a backend would take " admin" for "admin". */
static const char *check_user(const json_t *user)
{
    if (!user || json_is_null(user) || json_is_integer(user))
        return NULL;
    if (!json_is_string(user))
        return "The claim that names the user is not text or a whole number.";
    struct slice name = slice_of(json_string_value(user));
    return slice_trim(name).length < name.length ? "The user's name starts or ends with a blank."
                                                 : NULL;
}

const char *claims_check(const json_t *claims, const struct jwt_config *config,
                         struct token_lifetime *lifetime)
{
    const json_t *expiry = json_object_get(claims, "exp");
    const json_t *start = json_object_get(claims, "nbf");
    if (!expiry)
        return "The token has no time of expiry.";
    if (!json_is_number(expiry) || (start && !json_is_number(start)))
        return "A time in the token is not a number.";
    if (config->issuer.count > 0 && !is_listed(json_object_get(claims, "iss"), &config->issuer))
        return "The token is from another issuer.";
    const json_t *audience = json_object_get(claims, "aud");
    if (config->audience.count == 0 && audience)
        return "The token has an aud claim, so the proxy's auth entry must set 'audience'.";
    if (config->audience.count > 0 && !has_audience(audience, &config->audience))
        return "The token is for another audience.";

    double leeway = to_seconds(config->leeway);
    *lifetime = (struct token_lifetime){start ? json_number_value(start) - leeway : -INFINITY,
                                        json_number_value(expiry) + leeway};
    return check_user(find_claim(claims, config->user_claim));
}

static bool has_word(struct slice words, struct slice word)
{
    while (words.length > 0) {
        if (slice_equal(slice_split(&words, ' '), word))
            return true;
    }
    return false;
}

static bool is_value(const json_t *value, struct slice wanted)
{
    struct number_text buffer;
    const char *text = text_of(value, &buffer);
    return text && slice_is(wanted, text);
}

static bool has_value(const json_t *claim, struct slice wanted)
{
    for (size_t i = 0; i < json_array_size(claim); i++) {
        if (is_value(json_array_get(claim, i), wanted))
            return true;
    }
    return is_value(claim, wanted);
}

static bool has_scopes(const json_t *claim, struct slice wanted)
{
    while (wanted.length > 0) {
        struct slice scope = slice_split(&wanted, ' ');
        if (scope.length > 0 &&
            !(json_is_string(claim) ? has_word(slice_of(json_string_value(claim)), scope)
                                    : has_value(claim, scope)))
            return false;
    }
    return true;
}

/* Only scopes are split into words, or else the role "not admin" would pass for "admin". */
bool claims_meet(const json_t *claims, const claim_requirement_list *requirements)
{
    ARRAY_EACH (requirement, *requirements) {
        const char *name = requirement->name;
        const json_t *claim = find_claim(claims, name);
        bool is_scope = strcmp(name, "scope") == 0 || strcmp(name, "scp") == 0;
        ARRAY_EACH (value, requirement->values) {
            if (!(is_scope ? has_scopes : has_value)(claim, slice_of(*value)))
                return false;
        }
    }
    return true;
}

static void write_claim(struct slice prefix, const char *name, const json_t *value,
                        struct text *out)
{
    static const struct slice nul = SLICE("\0");
    text_add(out, prefix);
    text_add_string(out, name);
    text_add(out, nul);
    const char *separator = "";
    for (size_t i = 0; i < (json_is_array(value) ? json_array_size(value) : 1); i++) {
        struct number_text buffer;
        const char *text =
            text_of(json_is_array(value) ? json_array_get(value, i) : value, &buffer);
        if (text) {
            text_printf(out, "%s%s", separator, text);
            separator = ",";
        }
    }
    text_add(out, nul);
}

/* An object's own claims come before those inside them, so that the first of a name is the one that
 * find_claim prefers. */
static void write_object(json_t *object, struct text *prefix, unsigned depth, struct text *out)
{
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value)
    {
        if (!json_is_object(value) && out->length <= MAX_CLAIMS_SIZE)
            write_claim(text_slice(prefix), name, value, out);
    }
    size_t length = prefix->length;
    json_object_foreach(object, name, value)
    {
        if (!json_is_object(value) || depth == MAX_DEPTH)
            continue;
        text_printf(prefix, "%s.", name);
        write_object(value, prefix, depth + 1, out);
        text_truncate(prefix, length);
    }
}

bool claims_write(json_t *claims, struct text *out)
{
    struct text prefix = {0};
    write_object(claims, &prefix, 1, out);
    out->failed |= prefix.failed;
    text_free(&prefix);
    return out->length <= MAX_CLAIMS_SIZE;
}
