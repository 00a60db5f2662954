"""Time high derivatives, per-example terms and linear algebra beside JAX and PyTorch.

Each job's module describes its sizes, and lists its MAKERS and its DEFAULTS.
"""

import examples
import gp
import harness
import taylor
import training

JOBS = [
    taylor,
    gp,
    examples,
]

if __name__ == "__main__":
    makers = {name: maker for job in JOBS for name, maker in job.MAKERS.items()}
    harness.main(makers, [case for job in JOBS for case in job.DEFAULTS], training.prepare)
