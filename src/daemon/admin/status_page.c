/* Embeds the status page's three source files in the program, as one string. */
#include "daemon/admin/status_page.h"

__asm__(".pushsection .rodata\n"
        ".globl status_page\n"
        ".hidden status_page\n"
        "status_page:\n"
        ".ascii \"<!doctype html><html lang=en><meta charset=utf-8><style>\"\n"
        ".incbin \"src/daemon/admin/status.css\"\n"
        ".ascii \"</style>\"\n"
        ".incbin \"src/daemon/admin/status.html\"\n"
        ".ascii \"<script>\"\n"
        ".incbin \"src/daemon/admin/status.js\"\n"
        ".asciz \"</script>\"\n"
        ".popsection");
