# The examples' training steps beside JAX and PyTorch. CASES, such as
# "poisson classifier:784,128,10:64", replaces the default list; see bench/models/models.py.

.PHONY: models-server bench-models test-bench-models

models-server:
	go build -o bin/models ./bench/models

bench-models: models-server
	@PYTHONPATH=bench $(PYTHON) bench/models/models.py bin/models $(CASES)

# Both sides must take the same steps.
test-bench-models: models-server
	PYTHONPATH=bench $(PYTHON) bench/models/models.py bin/models --check \
		widenet:5,7:3 classifier:5,7,6,3:4 poisson:2,7,6,1:4 penalty:5,7,6:4 recurrent:4,3,5:6
