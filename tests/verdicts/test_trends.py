from dataclasses import asdict, replace

import numpy as np
import pytest

from reflowbench.report.race import course_of
from reflowbench.verdicts.trends import Heat, Heights, can_still_win, trends

MARGIN = 0.02


def heat(steps, heights, use=None, seeds=3, error=0.002, nfe=1):
    judge = Heights(MARGIN, heights, dict.fromkeys(heights, error))
    return Heat(steps, seeds, nfe, use or min(heights, key=heights.get), False, [judge])


def test_a_slow_starter_goes_on_and_a_method_that_has_stalled_does_not():
    history = [
        heat(250, {"plain": 9, "ot": 1.3, "stalled": 2.2, "student": 6}),
        heat(1000, {"plain": 9, "ot": 1.2, "stalled": 2.1, "student": 2}),
    ]
    assert [m for m in ("ot", "stalled", "student") if can_still_win(m, history)] == [
        "ot",
        "student",
    ]
    (trend,) = trends(history)
    assert (trend.since, trend.held, trend.improving) == (250, True, True)
    assert trend.gaining == ["student"]


def test_a_method_that_only_equals_a_simpler_one_cannot_win():
    history = [heat(steps, {"plain": 0.012, "ot": 0.01}, "plain") for steps in (250, 1000)]
    assert not can_still_win("ot", history)
    (trend,) = trends(history)
    assert (trend.improving, trend.gaining) == (False, [])


def test_nothing_is_dropped_on_one_rung_or_on_few_seeds():
    far = {"plain": 0.01, "bad": 5}
    assert can_still_win("bad", [heat(250, far)])
    assert can_still_win("bad", [heat(250, far), heat(1000, far, seeds=2)])
    assert not can_still_win("bad", [heat(250, far), heat(1000, far)])


def test_an_answer_that_was_behind_on_the_last_rung_has_not_held():
    (trend,) = trends([heat(250, {"a": 1, "b": 3}), heat(1000, {"a": 0.9, "b": 0.5})])
    assert (trend.held, trend.since) == (False, 1000)


@pytest.mark.parametrize(("at_one_call", "lasts"), [(0.3, False), (0.11, True)])
def test_an_answer_that_is_short_of_calls_is_not_said_to_last(at_one_call, lasts):
    """Its rival has stalled, so only the gap to its own score at many calls can tell."""
    history = [
        heat(steps, {"ot": ot, "student": 0.5}, nfe=nfe)
        for steps in (250, 1000)
        for nfe, ot in ((1, at_one_call), (32, 0.1))
    ]
    assert [trend.lasts for trend in trends(history)] == [lasts, True]
    said = course_of(1, {"race": {"heats": [*map(asdict, history)]}})
    assert ("likely to last" in said, "short of calls" in said) == (lasts, not lasts)


def test_a_close_call_is_not_said_to_last():
    before, now = (heat(steps, {"a": 0.01, "b": 0.02}) for steps in (250, 1000))
    assert [trends([before, replace(now, is_close=x)])[0].lasts for x in (False, True)] == [
        True,
        False,
    ]


def test_the_eventual_winner_is_seldom_dropped():
    """Power laws above plateaus, some of which start late, with seeds that scatter by 10%."""
    rng, lost, dropped, races = np.random.default_rng(0), 0, 0, 1000
    for _ in range(races):
        plateau, start = 10 ** rng.uniform(-2, 0, 8), 10 ** rng.uniform(-0.5, 0.8, 8)
        power, delay = rng.uniform(0.5, 1.3, 8), rng.choice([0, 0, 1000], 8)

        def truth(steps, curves=(plateau, start, power, delay)):
            plateau, start, power, delay = curves
            return plateau + start * ((steps + delay) / (250 + delay)) ** -power

        alive, history = list(range(8)), []
        for steps, seeds in ((250, 1), (1000, 3), (4000, 3)):
            drawn = truth(steps) * rng.lognormal(0, 0.1, (seeds, 8))
            means, best = drawn.mean(0), min(alive, key=drawn.mean(0).__getitem__)
            errors = (drawn - drawn[:, [best]]).std(0, ddof=seeds > 1) / seeds**0.5
            judge = Heights(
                max(MARGIN, 0.1 * means[best]), *({m: x[m] for m in alive} for x in (means, errors))
            )
            use = next(m for m in alive if means[m] <= means[best] + judge.margin)
            history.append(Heat(steps, seeds, 1, use, False, [judge]))
            alive = [m for m in alive if can_still_win(m, history)]
        final = truth(16000)
        lost += final[alive].min() > final.min() + max(MARGIN, 0.1 * final.min())
        dropped += 8 - len(alive)
    assert lost / races <= 0.05
    assert dropped / races > 3
