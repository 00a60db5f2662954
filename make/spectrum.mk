# Eigenvalues and Laplacians beside SciPy, JAX and PyTorch. CASES, such as
# "eigen:1024,2048,1:256 laplacian:50,64,64,1:128 module:resnet18", replaces the default list; see bench/spectrum.

.PHONY: spectrum-server bench-spectrum test-bench-spectrum bench-inference python-binary test-spectrum test-export

SPECTRUM = PYTHONPATH=bench $(PYTHON) bench/spectrum
WITH_TORCH = PYTHONPATH=bench:python/src $(ONNX_PYTHON)

spectrum-server: build
	go build -o bin/ ./bench/spectrum

bench-spectrum: spectrum-server
ifneq ($(filter eigen%,$(or $(CASES),eigen)),)
	@$(SPECTRUM)/eigen.py bin/violin $(filter-out laplacian% module%,$(CASES))
endif
ifneq ($(filter-out eigen% module% --%,$(or $(CASES),laplacian)),)
	@$(SPECTRUM)/laplacian.py bin/spectrum $(filter-out eigen% module%,$(CASES))
endif
ifneq ($(filter module%,$(or $(CASES),module)),)
	@$(MAKE) -s python-binary
	@$(WITH_TORCH) bench/spectrum/modules.py $(filter module%,$(CASES))
endif

bench-inference: build
	@$(WITH_TORCH) bench/spectrum/inference.py bin/violin

python-binary:
	go build -o python/src/violin/bin/ ./cmd/violin

# violin.spectrum against PyTorch's dense Hessian, and every op's export against ONNX Runtime.
test-spectrum: python-binary
	$(WITH_TORCH) -m pytest --quiet -p no:cacheprovider python/tests/torch_spectrum.py

test-export:
	VIOLIN_PYTHON=$(ONNX_PYTHON) go test -tags onnx ./engine/onnx/internal/export

# All sides must give the same numbers.
test-bench-spectrum: spectrum-server
	$(SPECTRUM)/eigen.py bin/violin --check eigen:5,7,6,2:9
	$(SPECTRUM)/laplacian.py bin/spectrum --check --peers jax,jax-directions-first,jax-hessian-trace laplacian:5,7,6,4,2:3
