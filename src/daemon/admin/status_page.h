/* The status page, which is built into the program from the files of status/. */
#pragma once

extern const char status_page[];
