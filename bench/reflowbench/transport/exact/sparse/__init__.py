"""The exact solution, in float64 on a few edges a row, which are added as the prices ask."""
