# build and test need only Go. The other targets install what they need, from
# conda-forge (with micromamba) into the user's cache, or from Debian.

PYTHON = $$(scripts/conda-env peers python=3.12 numpy scipy scikit-learn jax 'jaxlib=*=cpu*' pytorch-cpu cma safetensors gymnasium)/bin/python
LINT_TOOLS = $$(scripts/conda-env lint golangci-lint=2.12)/bin
# The linter's cache holds paths, so one that checkouts share reports files that are gone.
LINT = GOLANGCI_LINT_CACHE=$(CURDIR)/bin/lint-cache $(LINT_TOOLS)/golangci-lint

.PHONY: build test test-race test-peers test-benches test-released tools check-tidy check-api lint bench bench-peers bench-queries bench-blackbox

build:
	CGO_ENABLED=0 go build -o bin/ ./cmd/violin ./examples/diabetes

test:
	go test -timeout 30m ./...

# having lists the folders that have a test whose name matches, so that the others are not built.
having = $$(git grep --untracked -lE '^func $(1)' -- '*_test.go' | xargs dirname | sort -u | sed 's|^|./|')
CONCURRENT = Concurrent|Threads|Workers

test-race:
	go test -timeout 30m -race -short -run '$(CONCURRENT)' $(call having,\w*($(CONCURRENT)))

test-peers:
	VIOLIN_PYTHON=$(PYTHON) go test -timeout 30m -count 1 -tags peers -run '^TestPeer' $(call having,TestPeer)

test-benches: test-bench-models test-bench-nets test-bench-ops test-bench-spectrum

# Installs ahead what the checks would install from conda-forge.
tools:
	for folder in "$(PYTHON)" "$(ONNX_PYTHON)" "$(PYTHON_TOOLS)" "$(LINT_TOOLS)" "$(CUDA_HEADERS)" "$(CUDA_TOOLS)" "$(CUDA_DRIVER)" "$(LIBRARY_HEADERS)" "$(MPI.mpich)" "$(MPI.openmpi)"; do ls -d "$$folder" || exit; done

bench:
	go test -run '^$$' -bench . -count 6 -timeout 60m ./bench

# SHAPES, such as "64,64,1 256,512,512,64", replaces the default list.
bench-peers:
	go build -o bin/ ./bench/peers
	PYTHONPATH=bench $(PYTHON) bench/peers/step.py bin/peers $(SHAPES)

bench-queries: build
	python3 bench/queries/builtin.py

bench-blackbox: build
	OMP_NUM_THREADS=1 GOMAXPROCS=1 $(PYTHON) bench/queries/blackbox.py

# The latest release, whose docs and examples must keep working.
RELEASED = f674c6c

check-api:
	scripts/check-api $(RELEASED)
	scripts/check-examples $(RELEASED)

test-released:
	scripts/check-examples $(RELEASED) run

check-tidy:
	go mod tidy -diff

lint:
	go vet -tags peers,mpiexec ./...
	$(LINT) run ./...

include $(wildcard make/*.mk)
