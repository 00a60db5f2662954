# High derivatives, per-example terms and linear algebra beside JAX and PyTorch. CASES, such as
# "kuramoto derivative:4,8,256,256,1:64", replaces the default list; see bench/orders/orders.py.

.PHONY: orders-server bench-orders test-bench-orders

orders-server:
	go build -o bin/orders ./bench/orders

bench-orders: orders-server
	@PYTHONPATH=bench $(PYTHON) bench/orders/orders.py bin/orders --rounds 7 $(CASES)
	@$(if $(CASES),,PYTHONPATH=bench $(PYTHON) bench/orders/passes.py bin/orders)
	@$(if $(CASES),,go run ./bench/orders/curvature)

ORDERS_CHECKED += kuramoto:2,7,6,1:5 derivative:6,3,7,6,2:4
ORDERS_CHECKED += gp:3:30
ORDERS_CHECKED += ntk:20,48,40,1:12 clipped:20,48,40,3:40

# Both sides must give the same numbers.
test-bench-orders: orders-server
	PYTHONPATH=bench $(PYTHON) bench/orders/orders.py bin/orders --check $(ORDERS_CHECKED)

test-benches: test-bench-orders
