# ONNX, in and out. docs/onnx.md describes these targets.

ONNX_PYTHON = $$(scripts/conda-env onnx python=3.12 pytorch-cpu torchvision transformers onnx onnxscript onnxruntime numpy scipy tqdm pytest)/bin/python

.PHONY: onnx-generate test-onnx test-onnx-all test-onnx-nodes

onnx-generate:
	go build -o bin/ google.golang.org/protobuf/cmd/protoc-gen-go
	cd engine/onnx/internal/pb && $$($(CURDIR)/scripts/conda-env protoc libprotobuf)/bin/protoc \
		--plugin=$(CURDIR)/bin/protoc-gen-go --go_out=paths=source_relative:. onnx.proto

ONNX_TEST = VIOLIN_PYTHON=$(ONNX_PYTHON) OMP_NUM_THREADS=1 go test -timeout 60m -count 1 -tags peers ./engine/onnx/internal/importer

test-onnx:
	ARCHITECTURES="gpt2 lstm resnet fresh norms" $(ONNX_TEST) -run Match

# ARCHITECTURES, such as "bert" or "--full resnet gpt2", replaces the whole list; see engine/onnx/testdata/architectures.py.
test-onnx-all:
	ARCHITECTURES="$(ARCHITECTURES)" $(ONNX_TEST) -run Match

test-onnx-nodes: build
	$(ONNX_PYTHON) engine/onnx/testdata/node_tests.py bin/violin "$(or $(NODE_TESTS),$(error NODE_TESTS must name the folder of ONNX's node tests))"
