"""The words that training, evaluation, the tables and the verdicts share."""

SCORE = "score"
# The sampling budgets that curves and verdicts know, and the most network calls that each allows.
SAMPLING = {"1": 1, "4": 4, "many": 32}
# Under `solver`: the converged solve, and a method's own `generate`.
CONVERGED, OWN = "reference", "own"
# Under `approach`: no coupling and no reflow, and a method that reads a data set's truth.
NEITHER, REFERENCE = "neither", "reference"
FLAGS = {
    "above_floor": "the score stays far above its floor: the network has not learned the data",
    "strays": "some samples lie far from all of the data",
    "condition": "the training pairs tie the source to the condition, and sampling does not",
    "identity": "coupling cost minus V is far from C + S: the network has not fitted its coupling",
    "misfit": "the network's residuals are still predictable from the position",
    "unsettled": "the loss was still falling when training ended",
    "unconverged": "the reference solve did not converge, so C, S and solver errors are uncertain",
    "moments": "the generated mean or covariance misses the target's",
    "below_optimum": "the transport cost is below W2², so the flow misses the target",
    "copies": "samples lie closer to the training points than held-out data does",
}
