# The kernels of other processors, under emulators.

.PHONY: test-arm64 test-avx512

# With -trimpath, this and make dist compile the dependencies once.
test-arm64:
	command -v qemu-aarch64 >/dev/null || scripts/debian-packages qemu-user
	GOARCH=arm64 CGO_ENABLED=0 go test -trimpath -timeout 60m -short -exec qemu-aarch64 ./engine ./engine/trainer ./nets ./nets/learn ./internal/backend/cpu ./internal/compiler/ir

# Where the processor has AVX-512, `make test` covers its kernels too.
test-avx512:
	CGO_ENABLED=0 go test -c -o bin/cpu.test ./internal/backend/cpu
	scripts/emulate-avx512 bin/cpu.test -test.v -test.short -test.skip './^(avx2|portable)$$'
