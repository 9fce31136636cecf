#include "io/tls/setup/load.h"

static bool has_no_fault(struct reader *reader, const struct pem_file *file, const char *fault)
{
    if (fault)
        report_error(reader->problems, file->node->position, "%s %s", file->path, fault);
    return !fault;
}

struct credential *load_chain(struct reader *reader, const struct pem_file *file)
{
    struct credential *credential =
        file->content.data ? credential_keep(reader->arena, &(struct credential){0}) : NULL;
    if (!credential)
        return NULL;
    return has_no_fault(reader, file, credential_read_chain(credential, file->content)) ? credential
                                                                                        : NULL;
}

bool load_key(struct reader *reader, const struct certificate_config *config,
              struct credential *credential)
{
    const struct pem_file *key = config->key.path ? &config->key : &config->cert;
    if (!key->content.data ||
        !has_no_fault(reader, key, credential_read_key(credential, key->content)))
        return false;
    if (!credential_find_leaf(credential)) {
        report_error(reader->problems, key->node->position,
                     "the key in %s does not match the certificate in %s; name the key that the "
                     "certificate was issued for",
                     key->path, config->cert.path);
        return false;
    }
    return true;
}

bool load_certificate(struct reader *reader, struct certificate_config *config)
{
    struct credential *credential = load_chain(reader, &config->cert);
    if (credential && load_key(reader, config, credential))
        config->credential = credential;
    return config->credential != NULL;
}

void check_dates(struct reader *reader, struct certificate_config *config)
{
    const struct pem_file *file = &config->cert;
    time_t now = time(NULL);
    config->expires_at = credential_valid_until(config->credential);
    if (config->expires_at < now)
        report_warning(reader->problems, file->node->position, "%s expired on %.10s; renew it",
                       file->path, timestamp_of(config->expires_at * SECOND).string);
    else if (credential_valid_from(config->credential) > now)
        report_warning(reader->problems, file->node->position,
                       "%s is not valid yet; check this machine's clock", file->path);
    else
        config->is_valid = true;
}

void report_if_unusable(struct reader *reader, const struct pem_file *file, const char *reason)
{
    if (reason)
        report_error(reader->problems, file->node->position,
                     "%s cannot be used (%s); use RSA of 2048 bits or more, or ECDSA, signed with "
                     "SHA-256 or better",
                     file->path, reason);
}
