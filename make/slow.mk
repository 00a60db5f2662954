# The slow checks, and the inputs of each. .ci/run runs those whose inputs differ from the
# commit PASSED, on whose inputs all of them passed; if git lacks that commit, it runs them all.

PASSED = ba8553e

SLOW = test-avx512 test-arm64 test-cuda-slow test-slurm test-install test-released

# A check's inputs are its tests, its scripts, and the code whose results can differ between its
# setting and that of make test. They are git's pathspecs.
KERNEL_INPUTS = internal/backend internal/compiler/plan internal/sys/raw make/emulate.mk
INPUTS.test-avx512 = $(KERNEL_INPUTS) ':!internal/backend/cpu/neon' scripts/emulate-avx512
# On Arm, Go fuses multiplications with additions, so any arithmetic may round differently.
INPUTS.test-arm64 = $(KERNEL_INPUTS) internal/compiler internal/frontend internal/numeric/optim internal/numeric/hedge \
	':(glob)engine/*.go' engine/testdata engine/ops engine/trainer ':(glob)nets/*.go' nets/learn go.mod
INPUTS.test-cuda-slow = cuda internal/compiler internal/backend ':!internal/backend/cpu' internal/numeric/optim \
	engine/trainer engine/curvature nets/learn bench/measure make/cuda.mk
INPUTS.test-slurm = 'cmd/violin/sweep*' cmd/violin/internal/sweep cmd/violin/internal/protocol internal/sys/child \
	internal/sys/lockfile internal/sys/comm scripts/with-slurm make/slurm.mk
# Beside the packaging, an install depends on the files that are built only somewhere, or that embed others.
INPUTS.test-install = go.mod go.sum make/dist.mk scripts/check-install engine/example_test.go cmd/violin/main.go cmd/violin/version.go \
	$(foreach system,linux darwin windows amd64 arm64,'*_$(system).go' '*_$(system).s') \
	$$(git grep -lE '^//go:(build|embed)' -- '*.go' ':!*_test.go')
INPUTS.test-released = engine nets rl violin cuda internal scripts/check-examples ':!*_test.go'

.PHONY: test-all list-slow list-due

test-all:
	.ci/run --all

list-slow:
	@printf '%s\n' $(SLOW)

list-due:
	@$(foreach check,$(SLOW),scripts/changed $(PASSED) $(INPUTS.$(check)); [ $$? = 1 ] || echo $(check);)
