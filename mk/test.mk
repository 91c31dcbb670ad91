# The tests that need no TensorFlow: cmocka for units, pytest for the real binary.
# FULL=1 runs the long versions; ONLY=word picks tests by name.

# Debian's own Python, for which `make setup` installs pytest and grpcio.
PYTHON ?= /usr/bin/python3
TEST_ENV = TFSIDECAR=$(abspath $(PROGRAM)) FULL=$(FULL) SANITIZE=$(SANITIZE)
PICK = $(if $(ONLY),-k '$(ONLY)')

UNIT_SOURCES := $(sort $(shell find tests/unit -name '*_test.c' -path '*$(ONLY)*'))
UNIT_PROGRAMS := $(UNIT_SOURCES:%.c=$(BUILD)/%)
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o,$(shell find tests/unit -name '*.c' ! -name '*_test.c'))

.PHONY: test unit e2e

test: unit e2e

$(BUILD)/libunit.a: $(UNIT_SUPPORT)
	@rm -f $@ && $(AR) rcsT $@ $^

$(BUILD)/tests/unit/%_test: $(BUILD)/obj/tests/unit/%_test.o \
		$(BUILD)/obj/tests/unit/support/unit.o $(BUILD)/libunit.a $(LIBRARY)
	@mkdir -p $(@D)
	@$(LINK) -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc -o $@ $^ $(LDLIBS) -lcmocka

unit: $(UNIT_PROGRAMS)
	@failed=0; for program in $^; do \
		if $(TEST_ENV) $$program >$$program.log 2>&1; then \
			echo "$$(grep PASSED $$program.log) $$program"; \
		else cat $$program.log; echo "FAILED: $$program"; failed=1; fi; \
	done; exit $$failed

e2e: $(PROGRAM) $(addprefix $(BUILD)/,openapi.json tfsidecar.1 tfsidecar.bash)
	$(TEST_ENV) $(PYTHON) -m pytest tests/e2e $(if $(ONLY),,-n 3) $(PICK)
