# ONNX, in and out. docs/onnx.md describes these targets.

ONNX_PYTHON = $$(scripts/conda-env onnx python=3.12 pytorch-cpu torchvision transformers onnx onnxscript onnxruntime numpy scipy tqdm pytest)/bin/python

.PHONY: onnx-generate

onnx-generate:
	go build -o bin/ google.golang.org/protobuf/cmd/protoc-gen-go
	cd engine/onnx/internal/pb && $$($(CURDIR)/scripts/conda-env protoc libprotobuf)/bin/protoc \
		--plugin=$(CURDIR)/bin/protoc-gen-go --go_out=paths=source_relative:. onnx.proto
