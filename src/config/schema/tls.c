/* The TLS settings of listeners and of connections to backends. */
#include "config/schema/schema.h"
#include "config/values/acme_name.h"
#include "config/values/pem.h"

/* clang-format off */

#define OWNER struct certificate_config
static const struct setting certificate_settings[] = {
    SETTING(cert, .type = &pem_search_type, .required = true,
            .help = "A PEM file with the certificate and its chain, or a folder or glob of them"),
    SETTING(key, .type = &pem_file_type,
            .help = "A PEM file with its private key; by default, the same file"),
};
static SECTION(certificate, .noun = "certificate", .shorthand = "cert");
#undef OWNER

#define OWNER struct listener_tls
static const struct setting listener_tls_settings[] = {
    SETTING(certificates, .shape = SHAPE_LIST, .section = &certificate_section,
            .help = "What to present, such as [{cert: site.pem, key: site.key}], or a folder"),
    SETTING(acme, LIST_OF(acme_name_type),
            .help = "The DNS names to get and renew one certificate for, such as [example.com]"),
    SETTING(min_version, CHOICE("1.2", "1.3"), .default_text = "1.2",
            .help = "The oldest version of TLS that a client may use"),
    SETTING(ciphers, .type = &text_type,
            .help = "OpenSSL's names for the ciphers to allow, between colons"),
    SETTING(alpn, LIST_OF(name_type),
            .help = "The protocols to offer, best first; for HTTP, by default h2 and http/1.1"),
    SETTING(client_ca, .type = &pem_file_type,
            .help = "A PEM file with the authorities that vouch for clients' certificates"),
    SETTING(client_auth, CHOICE("required", "optional"), .default_text = "required",
            .help = "Whether a client may come without a certificate"),
    SETTING(client_crl, .type = &crl_file_type,
            .help = "A PEM or DER file with the authorities' lists of revoked certificates"),
    SETTING(session_tickets, .type = &flag_type, .default_text = "true",
            .help = "Whether a client may resume a session, and so skip most of a handshake"),
};
SECTION(listener_tls, .noun = "tls section", .is_switch = true, .how_to_disable = "remove it");
#undef OWNER

#define OWNER struct backend_tls
static const struct setting backend_tls_settings[] = {
    SETTING(enabled, .type = &flag_type, .default_text = "true",
            .help = "Whether to speak TLS; 'tls: true' and 'tls: false' are short for it"),
    SETTING(ca, .type = &pem_file_type,
            .help = "A PEM file with the authorities to trust; by default, the system's"),
    SETTING(server_name, .type = &name_type,
            .help = "The name to ask for and to verify; by default, the backend's host"),
    SETTING(verify, .type = &flag_type, .default_text = "true",
            .help = "Whether the backend's certificate is verified"),
    SETTING_AT(cert, own.cert, .type = &pem_file_type,
            .help = "A PEM file with a certificate to present, and its chain"),
    SETTING_AT(key, own.key, .type = &pem_file_type,
            .help = "A PEM file with its private key; by default, the same file"),
};
SECTION(backend_tls, .noun = "tls section", .shorthand = "enabled", .is_switch = true);
#undef OWNER

/* clang-format on */
