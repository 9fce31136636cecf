# The fuzz targets: make -f tests/fuzz/fuzz.mk [build/fuzz/bin/TARGET...]. scripts/fuzz calls this.
override CC := clang
override BUILD := build/fuzz
override SANITIZE := address
override CFLAGS := -O1 -gline-tables-only -fsanitize=fuzzer-no-link
.DEFAULT_GOAL := fuzzers

include Makefile

fuzz_sources := $(wildcard tests/fuzz/*.c)
support_objects := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/fuzz/support/*.c))
fuzz_objects := $(fuzz_sources:%.c=$(BUILD)/%.o) $(support_objects)

.PHONY: fuzzers
.SECONDARY: $(fuzz_objects)

fuzzers: $(fuzz_sources:tests/fuzz/%.c=$(BUILD)/bin/%)

# From an archive a target takes only what it calls, which leaves libFuzzer fewer counters to scan.
$(BUILD)/library.a: $(support_objects)

$(BUILD)/bin/%: $(BUILD)/tests/fuzz/%.o $(BUILD)/library.a
	@mkdir -p $(@D)
	$(link) -fsanitize=fuzzer -o $@ $^ $(crawler_libraries) $(LDLIBS)

-include $(fuzz_objects:.o=.d)
