# Runs each tests/fuzz/NAME_fuzz.c under libFuzzer, ASan and UBSan. Its seeds are in
# tests/fuzz/seeds/NAME, and in the folders that a "Seeds:" comment in the file names.

FUZZ_SECONDS ?= 600
FUZZ_TARGETS := $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*$(ONLY)*fuzz.c))
FUZZ_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out %_fuzz.c,$(wildcard tests/fuzz/*.c)))

.PHONY: fuzz fuzz-all

fuzz: $(PROTO_SOURCES)
	@$(MAKE) -k fuzz-all SANITIZE=1 BUILD=build/fuzz CC=clang \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link'

fuzz-all: $(addprefix run-fuzzer/,$(FUZZ_TARGETS))

$(BUILD)/%_fuzz: $(BUILD)/obj/tests/fuzz/%_fuzz.o $(FUZZ_SUPPORT) $(LIBRARY)
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(LDLIBS)

run-fuzzer/%: $(BUILD)/%_fuzz
	@mkdir -p $(BUILD)/corpus/$*
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=25 -max_len=32768 -artifact_prefix=$(BUILD)/$*- \
		$(BUILD)/corpus/$* $(wildcard tests/fuzz/seeds/$*) \
		$$(sed -n 's|.*Seeds: \(tests/[^*]*\).*|\1|p' tests/fuzz/$*_fuzz.c | tr , ' ') >$<.log 2>&1 \
		|| { tail -n 60 $<.log; exit 1; }
	@echo "$*: $$(grep '^Done' $<.log)"
