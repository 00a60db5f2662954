"""Minimise an expensive black box in few queries, or measure the Hessian of a torch module.

The work runs in the violin command, which this package holds. `violin.optuna` has a sampler for Optuna.
"""

from ._least_squares import least_squares
from ._minimize import minimize
from ._optimizer import Optimizer, Query
from ._server import SearchError
from ._space import Choice, Integer, Real
from ._spectrum import Density, Spectrum, spectrum

__all__ = ["Choice", "Density", "Integer", "Optimizer", "Query", "Real", "SearchError", "Spectrum", "least_squares", "minimize", "spectrum"]
