/* Renders the certificates of a snapshot, as JSON and as a table. */
#include <math.h>

#include "base/json.h"
#include "base/units.h"
#include "observe/grid.h"
#include "observe/snapshot.h"

#define MAX_DAYS_SHOWN 99999

const char *const certificate_source_names[] = {[SOURCE_FILE] = "file",
                                                [SOURCE_ACME] = "acme",
                                                [SOURCE_CLIENT_CA] = "client_ca",
                                                [SOURCE_CLIENT_CRL] = "client_crl"};

static struct timestamp to_the_second(time_t time)
{
    struct timestamp text = {""};
    struct tm parts;
    if (time != 0 && gmtime_r(&time, &parts))
        strftime(text.string, sizeof text.string, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return text;
}

static void put_time(struct json_writer *json, const char *key, time_t time)
{
    struct timestamp text = to_the_second(time);
    json_put_slice_if_any(json, key, slice_of(text.string));
}

static void put_group(struct json_writer *json, const char *key, const struct snapshot *snapshot,
                      bool is_trust)
{
    json_open(json, key, '{');
    ARRAY_EACH (certificate, snapshot->certificates) {
        if (is_client_trust(certificate) != is_trust)
            continue;
        json_open(json, certificate->file, '{');
        json_put_lines(json, "names", slice_of(certificate->names));
        json_put_string(json, "source", certificate_source_names[certificate->source]);
        put_time(json, "valid_from", certificate->valid_from);
        put_time(json, "expires", certificate->expires_at);
        json_put_real(json, "days_left", certificate->days_left);
        json_put_flag(json, "expires_soon", certificate->expires_soon);
        json_put_string(json, "error", certificate->error);
        put_time(json, "next_try", certificate->next_try);
        json_close(json, '}');
    }
    json_close(json, '}');
}

void certificates_put_json(struct json_writer *json, const struct snapshot *snapshot)
{
    put_group(json, "certificates", snapshot, false);
    put_group(json, "client_trust", snapshot, true);
}

void certificates_as_json(const struct snapshot *snapshot, struct text *out)
{
    struct json_writer json = {.out = out};
    json_open(&json, NULL, '{');
    certificates_put_json(&json, snapshot);
    json_close(&json, '}');
    text_add_string(out, "\n");
}

void certificate_add_names(struct text *out, const struct certificate_snapshot *certificate,
                           const char *separator)
{
    for (struct slice rest = slice_of(certificate->names); rest.length > 0;) {
        text_add(out, slice_split(&rest, '\n'));
        text_add_string(out, rest.length > 0 ? separator : "");
    }
}

/* A certificate may claim to last until the year 9999, which is too long for `nanos`. */
static struct duration_text time_left(double days)
{
    nanos span = (nanos)(fmin(days, MAX_DAYS_SHOWN) * to_seconds(DAY)) * SECOND;
    nanos step = span >= 2 * DAY ? DAY : span >= HOUR ? MINUTE : SECOND;
    return duration_format(span - span % step);
}

static void add_row(struct grid *grid, const struct certificate_snapshot *certificate)
{
    struct text cell = {0};
    certificate_add_names(&cell, certificate, " ");
    grid_add_text(grid, cell.length > 0 ? text_string(&cell) : "-");
    grid->cells.failed |= cell.failed;
    text_free(&cell);
    grid_add_text(grid, certificate->source == SOURCE_ACME ? "acme" : certificate->file);
    double days = certificate->days_left;
    if (isnan(days))
        grid_add(grid, "-\t%s", certificate->source == SOURCE_ACME ? "not issued" : "-");
    else if (days <= 0)
        grid_add(grid, "%s\texpired", to_the_second(certificate->expires_at).string);
    else
        grid_add(grid, "%s\t%s", to_the_second(certificate->expires_at).string,
                 time_left(days).string);
    grid_add(grid, "%s", certificate->next_try ? to_the_second(certificate->next_try).string : "-");
    grid_add_text(grid, certificate->error ? certificate->error : "-");
}

static void put_grid(const struct snapshot *snapshot, bool is_trust, struct text *out)
{
    struct grid grid = {.alignment = "lllrll"};
    size_t rows = 0;
    ARRAY_EACH (certificate, snapshot->certificates) {
        if (is_client_trust(certificate) != is_trust)
            continue;
        if (rows++ == 0)
            grid_add(&grid, "%s\tSOURCE\tEXPIRES\tLEFT\tNEXT TRY\tLAST ERROR",
                     is_trust ? "AUTHORITIES OF CLIENTS" : "NAMES");
        add_row(&grid, certificate);
    }
    if (rows == 0)
        return;
    text_add_string(out, is_trust ? "\n" : "");
    grid_finish(&grid, out);
}

void certificates_as_table(const struct snapshot *snapshot, struct text *out)
{
    if (snapshot->certificates.count == 0)
        text_add_string(out, "no certificate is in use\n");
    put_grid(snapshot, false, out);
    put_grid(snapshot, true, out);
}
