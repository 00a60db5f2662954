# The default method against its peers, whose results are kept in the user's cache.

OPTUNA = $$(scripts/conda-env optuna python=3.12 numpy scipy scikit-learn pytorch-cpu optuna greenlet)/bin/python

.PHONY: bench-bbob bench-ablation bench-noise bench-claims bench-mixed

# INSTANCES, such as "3 4 5", replaces the default BBOB instances.
bench-bbob: build
	OMP_NUM_THREADS=1 PYTHONPATH=bench $(PYTHON) bench/queries/bbob.py $(INSTANCES)

bench-ablation:
	CGO_ENABLED=0 go build -o bin/ ./bench/queries/ablation
	OMP_NUM_THREADS=1 PYTHONPATH=bench $(PYTHON) bench/queries/ablation.py $(INSTANCES)

bench-noise: build
	OMP_NUM_THREADS=1 PYTHONPATH=bench $(PYTHON) bench/queries/noise.py

# CLAIMS, such as "-first 5000 -runs 1000", replaces the default problems.
bench-claims:
	go run ./bench/queries/claims $(CLAIMS)

bench-mixed: build
	OMP_NUM_THREADS=1 PYTHONPATH=bench $(OPTUNA) bench/queries/mixed.py
