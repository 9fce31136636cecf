/* What an authenticator of type jwt offers besides auth/kind.h. Any thread may call this. */
#pragma once

#include "auth/jwt/keyring.h"
#include "auth/kind.h"

/* The keyring lasts as long as the authenticator. */
struct keyring *jwt_keyring(const struct authenticator *authenticator);
