#include "upstream/pool/load_report.h"

#include <jansson.h>
#include <math.h>
#include <openssl/evp.h>
#include <stdlib.h>

#include "base/protobuf.h"

#define ORCA_HEADER "endpoint-load-metrics"

static double if_plausible(double load)
{
    return isfinite(load) && load >= 0 ? fabs(load) : NAN;
}

double load_from_text(struct slice text)
{
    char copy[64] = "";
    text = slice_trim(text);
    if (text.length == 0 || text.length >= sizeof copy)
        return NAN;
    memcpy(copy, text.data, text.length);
    char *end;
    double load = strtod(copy, &end);
    return end == copy + text.length ? if_plausible(load) : NAN;
}

static const json_t *follow_path(const json_t *value, struct slice path)
{
    while (value && path.length > 0) {
        struct slice key = slice_split(&path, '.');
        value = json_object_getn(value, key.data, key.length);
    }
    return value;
}

static double load_from_value(const json_t *value)
{
    if (json_is_number(value))
        return if_plausible(json_number_value(value));
    return json_is_string(value) ? load_from_text(slice_of(json_string_value(value))) : NAN;
}

double load_from_json(struct slice document, const char *field)
{
    json_t *root = json_loadb(document.data, document.length, JSON_DECODE_INT_AS_REAL, NULL);
    const json_t *value = json_object_get(root, field);
    if (!value)
        value = follow_path(root, slice_of(field));
    double load = load_from_value(value);
    json_decref(root);
    return load;
}

enum utilisation {
    CPU,
    MEMORY,
    APPLICATION,
    UTILISATION_COUNT
};

static const struct {
    const char *word;
    const char *fields[2];
    unsigned number; /* of the field in xds.data.orca.v3.OrcaLoadReport */
} utilisations[] = {
    {"cpu", {"cpu_utilization", "cpuUtilization"}, 1},
    {"memory", {"mem_utilization", "memUtilization"}, 2},
    {"application", {"application_utilization", "applicationUtilization"}, 9},
};

static void read_orca_text(struct slice text, double values[UTILISATION_COUNT])
{
    while (text.length > 0) {
        struct slice value = slice_split(&text, ',');
        struct slice name =
            slice_trim(slice_split(&value, memchr(value.data, '=', value.length) ? '=' : ':'));
        for (int i = 0; i < UTILISATION_COUNT; i++) {
            if (slice_is(name, utilisations[i].fields[0]))
                values[i] = load_from_text(value);
        }
    }
}

static void read_orca_json(struct slice text, double values[UTILISATION_COUNT])
{
    json_t *root = json_loadb(text.data, text.length, JSON_DECODE_INT_AS_REAL, NULL);
    for (int i = 0; i < UTILISATION_COUNT; i++)
        values[i] = fmax(load_from_value(json_object_get(root, utilisations[i].fields[0])),
                         load_from_value(json_object_get(root, utilisations[i].fields[1])));
    json_decref(root);
}

/* Consumes one field of a protocol buffer. Returns false if the field is malformed. */
static bool read_orca_field(struct slice *rest, double values[UTILISATION_COUNT])
{
    struct protobuf_field field;
    if (!protobuf_read(rest, &field))
        return false;
    for (int i = 0; i < UTILISATION_COUNT; i++) {
        if (field.type == PROTOBUF_64_BITS && field.number == utilisations[i].number)
            values[i] = if_plausible(field.real);
    }
    return true;
}

/* A protocol buffer in base64, which gRPC sends without its padding. */
static void read_orca_binary(struct slice base64, double values[UTILISATION_COUNT])
{
    base64 = slice_split(&base64, '=');
    struct text padded = {0};
    text_add(&padded, base64);
    text_add_repeated(&padded, '=', -base64.length % 4);
    unsigned char *bytes = padded.failed || padded.length == 0 ? NULL : malloc(padded.length);
    size_t length = base64.length * 3 / 4;
    bool ok = bytes && EVP_DecodeBlock(bytes, (unsigned char *)padded.data, (int)padded.length) >=
                           (int)length;
    for (struct slice rest = {(const char *)bytes, length}; ok && rest.length > 0;)
        ok = read_orca_field(&rest, values);
    for (int i = 0; i < UTILISATION_COUNT && !ok; i++)
        values[i] = NAN;
    free(bytes);
    text_free(&padded);
}

/* Returns the `wanted` utilisation. By default that is the application's own figure, or else the
 * higher of CPU and memory. */
static double take_orca(const char *wanted, struct http_head *head)
{
    double values[UTILISATION_COUNT] = {NAN, NAN, NAN};
    struct slice report = http_head_value(head, ORCA_HEADER);
    struct slice form = slice_split(&report, ' ');
    if (slice_is(form, "TEXT"))
        read_orca_text(report, values);
    else if (slice_is(form, "BIN"))
        read_orca_binary(report, values);
    else if (slice_is(form, "JSON") ||
             (report = http_head_value(head, ORCA_HEADER "-json")).length > 0)
        read_orca_json(slice_starts_with(report, "JSON ") ? slice_from(report, strlen("JSON "))
                                                          : report,
                       values);
    else
        read_orca_binary(http_head_value(head, ORCA_HEADER "-bin"), values);
    http_head_remove(head, slice_of(ORCA_HEADER));
    http_head_remove(head, slice_of(ORCA_HEADER "-json"));
    http_head_remove(head, slice_of(ORCA_HEADER "-bin"));
    for (int i = 0; i < UTILISATION_COUNT; i++) {
        if (strcmp(wanted, utilisations[i].word) == 0)
            return values[i];
    }
    double machine = fmax(values[CPU], values[MEMORY]);
    return values[APPLICATION] > 0 || isnan(machine) ? values[APPLICATION] : machine;
}

double load_take_from_head(const struct load_source *source, struct http_head *head)
{
    if (source->kind == LOAD_ORCA)
        return take_orca(source->name, head);
    if (source->kind != LOAD_HEADER)
        return NAN;
    double load = load_from_text(http_head_value(head, source->name));
    http_head_remove(head, slice_of(source->name));
    return load;
}
