#include "daemon/fixed_settings.h"

static void write_workers(const struct config *config, struct text *out)
{
    if (config->workers == 0)
        text_add_string(out, "auto");
    else
        text_printf(out, "%u", config->workers);
}

static void write_user(const struct config *config, struct text *out)
{
    text_add_string(out, config->user ? config->user : "unset");
}

static void write_socket(const struct config *config, struct text *out)
{
    text_add_printable(out, slice_of(config->admin.socket ? config->admin.socket : "unset"));
}

static void write_mode(const struct config *config, struct text *out)
{
    text_printf(out, "%04o", config->admin.mode);
}

static void write_http(const struct config *config, struct text *out)
{
    const struct address_config *http = &config->admin.http;
    text_add_string(out, http->text ? address_format(&http->address).string : "unset");
}

static const struct {
    const char *name;
    void (*write)(const struct config *config, struct text *out);
    bool is_for_upgrade; /* `evenkeel upgrade` is enough to apply a change */
} rows[FIXED_SETTINGS] = {
    {"workers", write_workers, true},      {"user", write_user, false},
    {"admin.socket", write_socket, false}, {"admin.mode", write_mode, false},
    {"admin.http", write_http, true},
};

void fixed_settings_compare(struct fixed_settings *current, const struct config *config,
                            struct text *differences)
{
    text_free(differences);
    for (size_t i = 0; i < FIXED_SETTINGS; i++) {
        struct text *old = &current->values[i];
        struct text wanted = {0};
        if (old->length == 0) {
            rows[i].write(config, old);
            rows[i].write(config, &current->shown[i]);
            variables_redact(&config->variables, &current->shown[i], 0);
        }
        rows[i].write(config, &wanted);
        if (!old->failed && !wanted.failed && !slice_equal(text_slice(old), text_slice(&wanted)))
            text_printf(differences, "%s%s needs a restart; until then it stays %s%s",
                        differences->length > 0 ? "\n" : "", rows[i].name,
                        text_string(&current->shown[i]),
                        rows[i].is_for_upgrade ? " ('evenkeel upgrade' will do)" : "");
        text_free(&wanted);
    }
}

void fixed_settings_free(struct fixed_settings *settings)
{
    for (size_t i = 0; i < FIXED_SETTINGS; i++) {
        text_free(&settings->values[i]);
        text_free(&settings->shown[i]);
    }
}
