"""Flow-matching measurements: ODE solvers, estimators, ideal references, sample quality."""
