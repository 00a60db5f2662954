# The CUDA back end. docs/gpu.md describes these targets.

# The folder that holds CUDA 12's cuda.h. Unless it is given, the header comes from conda-forge.
ifdef CUDA_INCLUDE
CUDA_HEADERS = $$(realpath -m "$(CUDA_INCLUDE)")
else
CUDA_HEADERS = $$(scripts/conda-env cuda-header --no-deps cuda-cudart-dev_linux-64=12.9.79)/targets/x86_64-linux/include
endif
CUDA_TOOLS = $$(scripts/conda-env cuda-tools cuda-version=12.9 cuda-nvcc-tools=12.9.86 cuda-nvcc-dev_linux-64=12.9.86 cuda-cudart-dev_linux-64=12.9.79)/bin
LIBRARY_HEADERS = $$(scripts/conda-env cudnn-headers --no-deps libcudnn-dev=9.10.2.21 libcublas-dev=12.9 nccl=2)
CUDA_DRIVER = $$(scripts/conda-env cuda-driver --no-deps cuda-compat-impl=575)
# cu uses deprecated functions. Its own -I flags must not come first, since they may lead to CUDA 13.
CUDA_ENV = CGO_ENABLED=1 CGO_CPPFLAGS="'-I$(CUDA_HEADERS)' -Wno-deprecated-declarations"
CUDA_KERNELS = cuda/internal/kernels
NVCC = "$(CUDA_TOOLS)/nvcc" -std=c++17 -ptx -Werror all-warnings
STANDIN = $(CURDIR)/bin/standin
STANDIN_TEST = $(CUDA_ENV) CUDA_HEADERS="$(CUDA_HEADERS)" PTXAS="$(CUDA_TOOLS)/ptxas" LD_LIBRARY_PATH="$(STANDIN)" go test -timeout 60m -count 1 -tags cudadrv,standin

.PHONY: cuda cuda-header cuda-generate cuda-check-generated cuda-check-headers cuda-lint standin test-cuda test-cuda-slow test-cuda-values test-cuda-toolchain test-cuda-callers gpu-check test-gpu-peers

cuda: cuda-header
	$(CUDA_ENV) go build -tags cudadrv -o bin/ ./cmd/violin

cuda-header:
	@grep -qs 'define CUDA_VERSION 12' "$(CUDA_HEADERS)/cuda.h" || { \
		echo "CUDA 12's cuda.h was not found. Install micromamba, or name its folder: make cuda CUDA_INCLUDE=/usr/local/cuda-12/include" >&2; exit 1; }

# nvcc stamps its own PTX version, which only the newest drivers accept. The code
# needs no more than 8.0 (driver 525), and ptxas holds it to that.
cuda-generate:
	go run ./$(CUDA_KERNELS)/gen >$(CUDA_KERNELS)/src/abi.h
	$(NVCC) -arch=compute_75 -o $(CUDA_KERNELS)/kernels.ptx $(CUDA_KERNELS)/src/kernels.cu
	$(NVCC) -arch=compute_75 --keep-device-functions -o $(CUDA_KERNELS)/functions.ptx $(CUDA_KERNELS)/src/functions.cu
	$(NVCC) -arch=compute_80 -o $(CUDA_KERNELS)/tensor.ptx $(CUDA_KERNELS)/src/tensor.cu
	sed -i 's/^\.version .*/.version 8.0/' $(CUDA_KERNELS)/*.ptx

cuda-check-generated: cuda-generate
	git diff --exit-code --stat -- $(CUDA_KERNELS)/src/abi.h $(CUDA_KERNELS)/*.ptx

# Our declarations of cuBLAS, cuDNN and NCCL, and each call, must agree with NVIDIA's headers.
cuda-check-headers:
	$(CC) -fsyntax-only -Wall -Wextra -Werror -Wno-deprecated-declarations -DVIOLIN_REAL_HEADERS -isystem "$(CUDA_TOOLS)/../targets/x86_64-linux/include" \
		-isystem "$(LIBRARY_HEADERS)/include" -isystem "$(LIBRARY_HEADERS)/targets/x86_64-linux/include" $(addprefix cuda/internal/nvidia/,blas.c dnn.c link.c)

cuda-lint: cuda-header cuda-check-headers
	$(CUDA_ENV) go vet -tags cudadrv ./cuda/... ./cmd/violin
	$(CUDA_ENV) $(LINT) run --build-tags cudadrv,standin ./cuda/... ./cmd/violin

standin: cuda-header
	$(MAKE) -j2 -C cuda/internal/standin/src OUT="$(STANDIN)" CUDA_HEADERS="$(CUDA_HEADERS)"

# The stand-in runs one kernel at a time, so the parts run side by side.
test-cuda: cuda-check-generated standin
	$(MAKE) -j --output-sync test-cuda-values test-cuda-toolchain test-cuda-callers

test-cuda-slow: standin
	$(MAKE) -j --output-sync test-cuda-values test-cuda-toolchain

CUDA_TOOLCHAIN_TESTS = 'Assembles|PlantedFaultsFail'

test-cuda-values:
	$(STANDIN_TEST) -skip $(CUDA_TOOLCHAIN_TESTS) ./cuda/...

test-cuda-toolchain:
	$(STANDIN_TEST) -run $(CUDA_TOOLCHAIN_TESTS) ./cuda

test-cuda-callers:
	$(STANDIN_TEST) -race -run Concurrent ./cuda
	REAL_DRIVER="$(CUDA_DRIVER)/cuda-compat" $(STANDIN_TEST) -run Device ./cmd/violin

gpu-check: cuda-header
	rm -rf bin/gpu-check
	mkdir -p bin/gpu-check
	$(CUDA_ENV) go build -tags cudadrv -ldflags '-s -w' -o bin/gpu-check/ ./cmd/violin ./bench/models ./bench/ops ./bench/nets
	$(CUDA_ENV) go test -c -tags cudadrv -ldflags '-s -w' -o bin/gpu-check/cuda.test ./cuda
	tar -C bin/gpu-check --remove-files -czf bin/gpu-check/programs.tar.gz violin cuda.test models ops nets
	cp cuda/check/* bench/*.py bench/models/*.py bench/ops/*.py bench/nets/*.py bin/gpu-check/
	test $$(cat bin/gpu-check/* | wc -c) -lt 60000000
	@echo "Copy bin/gpu-check to a machine with a GPU, and there start gpu-check/run"

# Rehearses the timing scripts, but for their CUDA graphs, and the check on a machine with no card.
test-gpu-peers: gpu-check
	rm -rf bin/rehearsal && mkdir bin/rehearsal
	tar -C bin/rehearsal -xzf bin/gpu-check/programs.tar.gz models ops
	$(PYTHON) -B bin/gpu-check/timing.py bin/rehearsal/models --rounds 1 --peers jax,torch widenet:5,4:3 >bin/rehearsal/time-wide_cpu.log
	$(PYTHON) -B bin/gpu-check/timing.py bin/rehearsal/ops --rounds 1 --peers torch --profile convnet:8,2,3,5:3 >bin/rehearsal/time-convnet_cpu.log 2>&1
	test $$(awk -f cuda/check/summary.awk bin/rehearsal/*.log | grep -c -e '^widenet:5,4:3 *cpu' -e '^convnet') = 4
	CUDA_VISIBLE_DEVICES= bin/gpu-check/run bin/rehearsal/out >/dev/null; test $$? = 1
	test "$$(ls bin/rehearsal/out | xargs)" = "logs.tar.gz summary.txt"
	grep '^path-plain *FAILED' bin/rehearsal/out/summary.txt
