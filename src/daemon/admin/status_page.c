/* Embeds the files of status/ in the program, as one page. The scripts share one scope, and only
 * the last does anything as it loads. */
#include "daemon/admin/status_page.h"

#define TEXT(text) ".ascii \"" text "\"\n"
#define SOURCE(name) ".incbin \"src/daemon/admin/status/" name "\"\n"

/* clang-format off */
__asm__(".pushsection .rodata\n"
        ".globl status_page\n"
        ".hidden status_page\n"
        "status_page:\n"
        TEXT("<!doctype html><html lang=en><meta charset=utf-8><style>")
        SOURCE("page.css")
        TEXT("</style>")
        SOURCE("page.html")
        TEXT("<script>'use strict';")
        SOURCE("format.js")
        SOURCE("dom.js")
        SOURCE("widgets.js")
        SOURCE("causes.js")
        SOURCE("model.js")
        SOURCE("summary.js")
        SOURCE("charts.js")
        SOURCE("failures.js")
        SOURCE("routes.js")
        SOURCE("pools.js")
        SOURCE("tables.js")
        SOURCE("events.js")
        SOURCE("main.js")
        TEXT("</script>")
        ".byte 0\n"
        ".popsection");
/* clang-format on */
