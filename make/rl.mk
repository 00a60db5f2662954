# violin rl against SAC, whose results are kept in the user's cache.

# PyTorch's OpenBLAS build, since MKL is slow on AMD processors.
MUJOCO = $$(scripts/conda-env mujoco python=3.12 gymnasium mujoco-python imageio packaging stable-baselines3 'pytorch=*=cpu_generic*')/bin/python

.PHONY: bench-rl

# TASKS, such as "Hopper-v5 Reacher-v5", replaces the default list. It may hold --seeds N and --no-peers.
bench-rl: build
	@OMP_NUM_THREADS=1 PYTHONPATH=bench $(MUJOCO) bench/rl/rl.py $(TASKS)
