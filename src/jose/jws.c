#include "jose/jws.h"

#include "base/base64.h"

/* Two readers could disagree about a name that comes twice, so that is refused. */
static enum jws_result read_object(struct slice encoded, json_t **object)
{
    struct text json = {0};
    json_error_t error = {0};
    *object = base64url_decode(encoded, &json)
                  ? json_loadb(text_string(&json), json.length, JSON_REJECT_DUPLICATES, &error)
                  : NULL;
    bool lacks_memory = json.failed || json_error_code(&error) == json_error_out_of_memory;
    text_free(&json);
    if (json_is_object(*object))
        return JWS_VALID;
    json_decref(*object);
    *object = NULL;
    return lacks_memory ? JWS_NO_MEMORY : JWS_MALFORMED;
}

/* An id only narrows the choice. Where the token or a key has none, the key is tried too. */
static enum jws_result try_keys(const struct key_set *keys, const char *id, const char *algorithm,
                                struct slice message, struct slice signature)
{
    enum jws_result result = JWS_UNKNOWN_KEY;
    ARRAY_EACH (key, keys->keys) {
        bool is_named = id && key->id;
        if (is_named && strcmp(id, key->id) != 0)
            continue;
        bool is_suited = jws_algorithm_is_named(key->algorithm, algorithm);
        if (is_suited && jws_key_verifies(key, message, signature))
            return JWS_VALID;
        if (is_named && result != JWS_WRONG_SIGNATURE)
            result = is_suited ? JWS_WRONG_SIGNATURE : JWS_WRONG_ALGORITHM;
    }
    return result;
}

static enum jws_result check_signature(const json_t *header, struct slice message,
                                       struct slice encoded, const struct key_set *keys)
{
    const char *algorithm = json_string_value(json_object_get(header, "alg"));
    const json_t *id = json_object_get(header, "kid");
    if (!algorithm || (id && !json_is_string(id)))
        return JWS_MALFORMED;
    if (json_object_get(header, "crit"))
        return JWS_HAS_EXTENSION;
    if (!jws_algorithm_exists(algorithm))
        return JWS_WRONG_ALGORITHM;

    struct text signature = {0};
    enum jws_result result = JWS_UNKNOWN_KEY;
    if (!base64url_decode(encoded, &signature) || signature.length == 0)
        result = signature.failed ? JWS_NO_MEMORY : JWS_MALFORMED;
    else if (keys)
        result = try_keys(keys, json_string_value(id), algorithm, message, text_slice(&signature));
    text_free(&signature);
    return result;
}

enum jws_result jws_verify(struct slice token, const struct key_set *keys, json_t **payload)
{
    struct slice signature = token;
    struct slice encoded_header = slice_split(&signature, '.');
    struct slice encoded_payload = slice_split(&signature, '.');
    struct slice message = {token.data, encoded_header.length + 1 + encoded_payload.length};
    if (message.length >= token.length)
        return JWS_MALFORMED;

    json_t *header;
    enum jws_result result = read_object(encoded_header, &header);
    if (result == JWS_VALID)
        result = check_signature(header, message, signature, keys);
    json_decref(header);
    return result == JWS_VALID ? read_object(encoded_payload, payload) : result;
}
