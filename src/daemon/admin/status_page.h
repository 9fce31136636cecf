/* The status page, which is built into the program from status.html, status.css and status.js. */
#pragma once

extern const char status_page[];
