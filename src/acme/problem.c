#include "acme/problem.h"

#define ERROR_NAMESPACE "urn:ietf:params:acme:error:"

const char *acme_string_at(const json_t *object, const char *key)
{
    const char *string = json_string_value(json_object_get(object, key));
    return string ? string : "";
}

bool acme_has_status(const json_t *object, const char *status)
{
    return strcmp(acme_string_at(object, "status"), status) == 0;
}

static const char *type_of(const json_t *problem)
{
    const char *type = acme_string_at(problem, "type");
    return type +
           (slice_starts_with(slice_of(type), ERROR_NAMESPACE) ? strlen(ERROR_NAMESPACE) : 0);
}

bool acme_problem_is(const json_t *problem, const char *type)
{
    return strcmp(type_of(problem), type) == 0;
}

static bool describe_one(const json_t *problem, struct text *out)
{
    const char *detail = acme_string_at(problem, "detail");
    const char *type = type_of(problem);
    text_printf(out, *detail && *type ? "%s (%s)" : "%s%s", detail, type);
    return *detail || *type;
}

bool acme_problem_describe(const json_t *problem, struct text *out)
{
    if (!describe_one(problem, out))
        return false;
    if (acme_problem_is(problem, "userActionRequired"))
        text_printf(out, "; see %s", acme_string_at(problem, "instance"));
    const json_t *subproblems = json_object_get(problem, "subproblems");
    for (size_t i = 0; i < json_array_size(subproblems); i++) {
        const json_t *subproblem = json_array_get(subproblems, i);
        const char *name = acme_string_at(json_object_get(subproblem, "identifier"), "value");
        text_printf(out, "; %s%s", name, *name ? ": " : "");
        describe_one(subproblem, out);
    }
    return true;
}
