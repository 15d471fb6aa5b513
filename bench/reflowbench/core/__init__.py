"""What every layer uses: random streams, precision, fixed-step solvers and the shared terms."""
