# Runs the commands and the Go code that the docs show. PAGES replaces the default list.

PAGES = README.md $(wildcard docs/*.md)

.PHONY: test-docs test-docs-sh test-docs-go

test-docs: test-docs-sh test-docs-go

test-docs-sh: build
	PATH="$(CURDIR)/bin:$$(dirname $(PYTHON)):$$PATH" scripts/run-docs $(PAGES)

# A program that opens a GPU gets the stand-in driver.
test-docs-go: $(if $(shell grep -lF cuda.Open $(PAGES)),standin)
	$(CUDA_ENV) LD_LIBRARY_PATH="$(STANDIN)" go run ./scripts/goblocks $(PAGES)
