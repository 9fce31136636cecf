/* What a finished check does to the response. For the client's worker. */
#pragma once

#include "proxy/http/stage.h"

/* Ends the exchange with the check's refusal. */
enum stage_result auth_refuse(struct exchange *exchange, struct auth_check *check);

/* For a check that has passed. Adds its cookies to the response, and marks that as private. */
void auth_edit_response(struct exchange *exchange, const struct auth_check *check);
