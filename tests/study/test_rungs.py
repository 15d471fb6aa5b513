import numpy as np
import pytest

from reflowbench.study.rungs import FIRST_STEPS, MOST_SEEDS, Clock, Pace, Rung, next_rung

METHODS = list("abcd")


def simulated(pace, workers, budget, is_close=False):
    """The rungs of a race whose cells take just their pace, and the time that is left."""
    paces = dict.fromkeys(METHODS, pace)
    rungs, left = [Rung(FIRST_STEPS, 1, METHODS)], budget
    while rung := next_rung(rungs[-1], METHODS, Clock(paces, workers, left), is_close):
        new = rung.seeds - rungs[-1].seeds * (rung.steps == rungs[-1].steps)
        left -= -(-4 * new // workers) * pace.seconds(rung.steps)
        rungs.append(rung)
    return rungs, left


@pytest.mark.parametrize("seed", range(40))
def test_a_race_keeps_its_budget_and_uses_most_of_it(seed):
    rng = np.random.default_rng(seed)
    pace, workers = Pace(rng.uniform(1, 5), 10 ** rng.uniform(-3, -2)), int(rng.choice([1, 2, 4]))
    budget = 10 ** rng.uniform(2.3, 4)
    rungs, left = simulated(pace, workers, budget, is_close=seed % 2)
    assert -0.05 * budget < left < 0.15 * budget
    assert [rung.steps for rung in rungs] == sorted(rung.steps for rung in rungs)
    assert 3 <= rungs[-1].seeds <= MOST_SEEDS


def test_a_close_call_gets_more_seeds_and_a_clear_one_more_steps():
    close, clear = (
        simulated(Pace(2, 1e-3), 2, 1800, is_close)[0][-1] for is_close in (True, False)
    )
    assert close.seeds > clear.seeds
    assert close.steps < clear.steps


def test_idle_workers_take_further_seeds():
    assert simulated(Pace(2, 1e-3), 32, 300)[0][-1].seeds >= 8
