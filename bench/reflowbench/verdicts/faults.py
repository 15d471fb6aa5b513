"""Which of a run's flags keep it out of a verdict."""

from reflowbench.core.terms import CONVERGED, OWN
from reflowbench.verdicts.runs import Case, Run

# The run's best samples miss the data. The score sees this, and holds it against the run.
DRIFT = {"above_floor", "moments", "below_optimum"}
# A good score that comes with one of these was not earned.
UNEARNED = {"copies", "condition"}


def faults(case: Case, run: Run, sampling: str) -> list[str]:
    """All of the run's flags, on any seed, but those that say nothing against it at this budget."""
    key, flags = run.score_keys.get(sampling), set(run.flags)
    if key and key.solver != CONVERGED:
        flags.discard("unconverged")
    # Students and few-step objectives give up some of their best quality to need fewer steps.
    # That is the method's doing only if another run shows that the network can pass the check.
    if sampling != "many" and (run.round or (key and key.solver == OWN)):
        flags -= {f for f in DRIFT if any(f not in other.flags for other in case.contenders)}
    return sorted(flags)
