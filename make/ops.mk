# Convolutions, attention, lookups, powers, stencils and Jacobians beside JAX and PyTorch. CASES,
# such as "stencil convnet:28,1,32,64,10:128", replaces the default list; see bench/ops/ops.py.

.PHONY: ops-server bench-ops test-bench-ops

ops-server:
	go build -o bin/ops ./bench/ops

bench-ops: ops-server
	@PYTHONPATH=bench $(PYTHON) bench/ops/ops.py bin/ops --rounds 7 $(CASES)

# Both sides must give the same numbers.
test-bench-ops: ops-server
	PYTHONPATH=bench $(PYTHON) bench/ops/ops.py bin/ops --check \
		convnet:8,2,3,5,4:3 convnet-hvp:8,2,3,5,4:3 attention:7,5,6,2:3 attention-hvp:7,5,6,2:3 \
		embedding:11,4,5,3:6 power:7:3 stencil:7:6 jacobian:3,7,6,4:2 conv:7,6,2,3,3,2:2
