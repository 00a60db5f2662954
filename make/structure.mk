# The search with a model class, residuals, constraints and workers, against its peers. Each part is a target too.
# NIST names a JSON file of NIST's nonlinear regression sets, to fit those as well.

STRUCTURE = OMP_NUM_THREADS=1 PYTHONPATH=bench:python/src
POLICY_PYTHON = $$(scripts/conda-env policy python=3.12 gymnasium mujoco-python imageio packaging scipy cma)/bin/python
STRUCTURE_PARTS = classes residuals constraints workers tuning policy members

.PHONY: bench-structure $(STRUCTURE_PARTS:%=bench-%) test-bench-structure

bench-structure: $(STRUCTURE_PARTS:%=bench-%)

bench-classes: python-binary
	$(STRUCTURE) $(ONNX_PYTHON) bench/structure/classes.py

bench-residuals: python-binary
	$(STRUCTURE) $(PYTHON) bench/structure/residuals.py $(NIST)

bench-constraints: python-binary
	$(STRUCTURE) $(PYTHON) bench/structure/constraints.py

bench-workers: python-binary
	$(STRUCTURE) $(PYTHON) bench/structure/workers.py

bench-tuning: python-binary
	$(STRUCTURE) $(OPTUNA) bench/structure/tuning.py

bench-policy: python-binary
	$(STRUCTURE) $(POLICY_PYTHON) bench/structure/policy.py

bench-members:
	CGO_ENABLED=0 go build -o bin/ ./bench/queries/ablation
	OMP_NUM_THREADS=1 PYTHONPATH=bench:bench/queries $(PYTHON) bench/structure/members.py

test-benches: test-bench-structure

# Each script solves a small problem, and torch modules serve as classes.
test-bench-structure: python-binary
	for part in residuals constraints workers; do $(STRUCTURE) $(PYTHON) bench/structure/$$part.py --check || exit; done
	$(STRUCTURE) $(ONNX_PYTHON) bench/structure/classes.py --check
	$(STRUCTURE) $(ONNX_PYTHON) -m pytest --quiet -p no:cacheprovider python/tests/torch_model.py
