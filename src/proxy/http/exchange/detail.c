#include "proxy/http/exchange/detail.h"

#include "proxy/http/exchange/state.h"

struct slice exchange_detail(const struct exchange *exchange)
{
    return exchange->log.detail;
}
