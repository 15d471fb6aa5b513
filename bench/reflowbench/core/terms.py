"""The words that training, evaluation, the tables and the verdicts share."""

# The two judges of samples. The classifier's AUC is 0.5 where it cannot tell them from real rows.
SCORE, CLASSIFIER = "score", "classifier_auc"
# On a time course, at a time that a flow never saw: the two judges, and the distance from truth.
LEFT_OUT_W1, LEFT_OUT_SCORE, LEFT_OUT_ERROR = "left_out_w1", "left_out_score", "left_out_error"
# The network calls that a sampler is chosen for, and those of them at which verdicts are given.
LADDER = (1, 2, 4, 8, 16, 32)
SAMPLING = {"1": 1, "2": 2, "4": 4, "many": 32}
# Under `solver`: the sampler that validation chose, the converged solve, and a method's own.
CHOSEN, CONVERGED, OWN = "chosen", "reference", "own"
# Under `approach`: plain flow matching, and a method that reads a data set's truth.
INDEPENDENT, KNOWN_ANSWER = "independent", "known answer"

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
# A good score that comes with one of these flags was not earned. Neither reads a held-out row.
UNEARNED = frozenset({"copies", "condition"})
