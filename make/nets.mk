# Whole architectures beside JAX and PyTorch. CASES, such as "lstm gpt-hvp:2,64,4,256:8",
# replaces the default list, and may hold options, such as --avx2; see bench/nets/nets.py.

OPENBLAS = $$(scripts/conda-env openblas python=3.12 numpy safetensors 'pytorch=2.10.*=cpu_generic*')/bin/python
NETS = PYTHONPATH=bench:bench/ops $(PYTHON) bench/nets/nets.py bin/nets

.PHONY: nets-server bench-nets bench-attention-memory test-bench-nets

nets-server:
	go build -o bin/nets ./bench/nets

bench-nets: nets-server
	@$(NETS) --openblas $(OPENBLAS) $(CASES)

bench-attention-memory: nets-server
	@bin/nets memory $(foreach name,gpt gpt-hvp,$(foreach context,1024 2048 4096,$(name):1,128,4,$(context):1))

# All sides must give the same numbers. JAX takes long to compile a MobileNet of any size.
test-bench-nets: nets-server
	$(NETS) --check resnet:1:2 unet-hvp:4,3,1:3 gpt:1,8,2,5:3 gpt-hvp:1,8,2,5:3 lstm:2,5,4:3 lstm-hvp:2,5,4:3
	$(NETS) --check --peers torch-mkl mobilenet-hvp:16,25:4
