# Release archives, in bin/dist.

PLATFORMS = linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64 windows-arm64
RELEASE = go build -trimpath -ldflags '-s -w'

.PHONY: dist check-portable test-install

dist: cuda-header
	command -v zip >/dev/null || scripts/debian-packages zip
	rm -rf bin/dist
	for platform in $(PLATFORMS); do \
		CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${platform#*-} $(RELEASE) -o bin/dist/violin-$$platform/ ./cmd/violin || exit; \
	done
	$(CUDA_ENV) $(RELEASE) -tags cudadrv -o bin/dist/violin-linux-$$(go env GOARCH)-cuda/ ./cmd/violin
	cd bin/dist && for name in *; do \
		cp -R ../../README.md ../../docs ../../examples $$name && \
		case $$name in *windows*) zip -qr $$name.zip $$name ;; *) tar -czf $$name.tar.gz $$name ;; esac && \
		rm -r $$name || exit; \
	done && sha256sum violin-* >SHA256SUMS

# The platform least like Linux on x86, compiled as for dist.
check-portable:
	CGO_ENABLED=0 GOOS=windows GOARCH=arm64 $(RELEASE) -o /dev/null ./cmd/violin

test-install: dist
	scripts/check-install
