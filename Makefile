VERSION := 0.1.0

PREFIX ?= /usr/local
# logrotate reads only /etc, but an install into a private prefix must stay inside it.
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),,$(PREFIX))/etc
UNITDIR ?= $(PREFIX)/lib/systemd/system
CFLAGS ?= -g $(if $(SANITIZE),-O1,-O2 -flto=auto -fno-plt)
PKG_CONFIG ?= pkg-config

# SANITIZE=address (with UBSan) or SANITIZE=thread builds into a folder of its own.
BUILD ?= build$(if $(SANITIZE),/$(SANITIZE))
sanitize_address := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
sanitize_thread := -fsanitize=thread

packages := libevent_core yaml-0.1 openssl libnghttp2 jansson libpcre2-8 zlib hiredis libcares \
	sqlite3 libzstd libbrotlienc libcrypt
# Only evenkeel-crawler links these.
crawler_packages := libcurl gumbo libxml-2.0 icu-uc
project_flags = -std=gnu17 -D_GNU_SOURCE -DEVENKEEL_VERSION='"$(VERSION)"' -Isrc -pthread \
	-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror) \
	$(if $(SANITIZE),-DEVENKEEL_SANITIZED $(sanitize_$(SANITIZE))) $(package_flags)
package_flags := $(shell $(PKG_CONFIG) --silence-errors --cflags $(packages) $(crawler_packages))
# Newer c-ares deprecates calls for which 1.18, which is still supported, has no replacement.
package_flags += -DCARES_NO_DEPRECATED
# libcsv has no pkg-config file.
libraries = $(shell $(PKG_CONFIG) --libs $(packages)) -lcsv -lm
crawler_libraries = $(shell $(PKG_CONFIG) --libs $(crawler_packages)) $(libraries)

# Fortified calls bypass the sanitizers' checks, need the optimiser, and may be the builder's choice.
is_optimised = $(filter-out -O0,$(lastword $(filter -O%,$(CFLAGS))))
leaves_fortify = $(SANITIZE)$(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(CFLAGS))
fortify = $(if $(leaves_fortify),,$(if $(is_optimised),-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2))
hardening = -fPIE -fstack-protector-strong -fstack-clash-protection -Wformat-security $(fortify)
link = $(CC) $(project_flags) -pie -Wl,-z,relro,-z,now,-z,noexecstack $(CFLAGS) $(LDFLAGS)

sources := $(shell find src -name "*.c" | sort)
objects := $(sources:%.c=$(BUILD)/%.o)
crawler_objects := $(filter $(BUILD)/src/crawler/%,$(objects))
evenkeel_objects := $(filter-out $(crawler_objects),$(objects))
library_objects := $(filter-out $(BUILD)/src/cli/main.o $(BUILD)/src/crawler/main.o,$(objects))
unit_objects := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/unit/*.c))

.PHONY: all test lint package install uninstall clean print-flags

all: $(BUILD)/evenkeel $(BUILD)/evenkeel-crawler

$(BUILD)/evenkeel: $(evenkeel_objects)
	$(link) -o $@ $^ $(libraries) $(LDLIBS)

# From an archive, a program takes only the files that it calls.
$(BUILD)/library.a: $(library_objects)
	rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/evenkeel-crawler: $(BUILD)/src/crawler/main.o $(BUILD)/library.a
	$(link) -o $@ $^ $(crawler_libraries) $(LDLIBS)

$(BUILD)/unit-tests: $(unit_objects) $(library_objects)
	$(link) -o $@ $^ $(crawler_libraries) $(shell $(PKG_CONFIG) --libs check) $(LDLIBS)

# The program again, with calls that a test can make fail.
wrapped_calls = $(shell sed -n 's/^WRAP.\([^,]*\),.*/\1/p' tests/faults/faults.c)
$(BUILD)/evenkeel-faulty: $(evenkeel_objects) $(BUILD)/tests/faults/faults.o
	$(link) -o $@ $^ $(wrapped_calls:%=-Wl,--wrap=%) $(libraries) $(LDLIBS)

$(BUILD)/pick-cost: $(BUILD)/scripts/benchmark/pick_cost.o $(BUILD)/library.a
	$(link) -o $@ $^ $(libraries) $(LDLIBS)

$(BUILD)/bare-relay: $(BUILD)/scripts/benchmark/relay.o
	$(link) -o $@ $^ $(LDLIBS)

$(BUILD)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(project_flags) $(hardening) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/src/daemon/admin/status_page.o: $(wildcard src/daemon/admin/status/*)

test:
	scripts/test

lint:
	scripts/lint

package:
	scripts/package

prefix = $(DESTDIR)$(PREFIX)
etc = $(DESTDIR)$(SYSCONFDIR)
monitoring := $(wildcard monitoring/*.yaml monitoring/*.json)
fill_in = sed -e 's|@PREFIX@|$(PREFIX)|g' -e 's|@SYSCONFDIR@|$(SYSCONFDIR)|g'
install_filled = $(fill_in) $(1) | install -D -m 644 /dev/stdin "$(2)"

# What is under /etc is the operator's: never overwritten, and removed only if it is unchanged.
install_once = test -e "$(2)" || $(install_filled)
remove_unchanged = if $(fill_in) $(1) | cmp -s - "$(2)"; then rm "$(2)"; fi

install: all
	install -D -m 755 $(BUILD)/evenkeel "$(prefix)/bin/evenkeel"
	install -D -m 755 -t "$(prefix)/libexec/evenkeel" $(BUILD)/evenkeel-crawler
	install -D -m 644 -t "$(prefix)/share/man/man8" man/evenkeel.8
	install -D -m 644 -t "$(prefix)/share/man/man5" man/evenkeel.yaml.5
	install -D -m 644 -t "$(prefix)/share/doc/evenkeel" README.md CHANGELOG.md
	install -D -m 644 -t "$(prefix)/share/doc/evenkeel/docs" $(wildcard docs/*.*)
	install -D -m 644 -t "$(prefix)/share/doc/evenkeel/examples" $(wildcard conf/*.yaml)
	install -d "$(prefix)/share/evenkeel" "$(etc)/evenkeel/conf.d"
	$(if $(monitoring),install -D -m 644 -t "$(prefix)/share/evenkeel/monitoring" $(monitoring))
# The pages link to these by their names in the source tree.
	ln -sfn examples "$(prefix)/share/doc/evenkeel/conf"
	ln -sfn ../../evenkeel/monitoring "$(prefix)/share/doc/evenkeel/monitoring"
	$(BUILD)/evenkeel schema >"$(prefix)/share/evenkeel/schema.json"
	chmod 644 "$(prefix)/share/evenkeel/schema.json"
	install -D -m 644 packaging/completion.bash "$(prefix)/share/bash-completion/completions/evenkeel"
	install -D -m 644 packaging/sysusers.conf "$(prefix)/lib/sysusers.d/evenkeel.conf"
	$(call install_filled,packaging/evenkeel.service,$(DESTDIR)$(UNITDIR)/evenkeel.service)
	$(call install_once,packaging/evenkeel.yaml,$(etc)/evenkeel/evenkeel.yaml)
	$(call install_once,packaging/logrotate.conf,$(etc)/logrotate.d/evenkeel)
# The system's logrotate fails from now on unless the user exists.
ifeq ($(etc),/etc)
	if command -v systemd-sysusers >/dev/null; then \
		systemd-sysusers "$(prefix)/lib/sysusers.d/evenkeel.conf"; fi
endif

uninstall:
	rm -f "$(prefix)/bin/evenkeel" "$(prefix)/share/man/man8/evenkeel.8" \
		"$(prefix)/share/man/man5/evenkeel.yaml.5" "$(prefix)/lib/sysusers.d/evenkeel.conf" \
		"$(prefix)/share/bash-completion/completions/evenkeel" "$(DESTDIR)$(UNITDIR)/evenkeel.service"
	rm -rf "$(prefix)/libexec/evenkeel" "$(prefix)/share/doc/evenkeel" "$(prefix)/share/evenkeel"
	$(call remove_unchanged,packaging/evenkeel.yaml,$(etc)/evenkeel/evenkeel.yaml)
	$(call remove_unchanged,packaging/logrotate.conf,$(etc)/logrotate.d/evenkeel)
	rmdir "$(etc)/evenkeel/conf.d" "$(etc)/evenkeel" 2>/dev/null || true

clean:
	rm -rf build

# For clang-tidy, which must see the code as the compiler does.
print-flags:
	@echo $(project_flags)

-include $(objects:.o=.d) $(unit_objects:.o=.d) $(BUILD)/scripts/benchmark/pick_cost.d
