import time

import pytest
import torch

import reflowbench as rb
from reflowbench.training.cell import Cell
from reflowbench.training.compute import prices
from reflowbench.training.compute.budget import open_account
from reflowbench.training.compute.calls import PricedModel, trial_call
from reflowbench.training.compute.meter import Meter
from reflowbench.training.pairs import PairStream


class Sleepy(rb.Method):
    """As a busy machine would, it lets time pass without working."""

    nap: float = 0.0

    def pair(self, x0, x1, ctx):
        time.sleep(self.nap)
        return x0, x1.flip(0)


class Laborious(rb.Method):
    reuse: int | None = None

    def pair(self, x0, x1, ctx):
        end = time.thread_time() + 0.01
        while time.thread_time() < end:
            pass
        return x0, x1


def test_a_product_is_priced_by_its_flops():
    x = torch.ones(512, 512)
    assert Meter.of(lambda: x @ x).counted == pytest.approx(2 * 512**3 * prices.FLOP, rel=0.03)


def test_every_method_spends_the_budget_of_its_plain_steps(stage, trained):
    plain = trained(stage(steps=200))
    assert plain.steps == 200
    for method in ["exact_ot", "sinkhorn", "reflow(rounds=2)", "distil", "mean_flow", "w_flow"]:
        run = trained(stage(method, steps=200))
        assert run.budget == plain.budget
        assert run.account.seconds == pytest.approx(plain.account.seconds, rel=0.02)
        assert run.account.total_steps < 190


def opened(stage):
    pairs = PairStream(stage, 0, Cell(), None, torch.device("cpu"))
    open_account(pairs, None)
    return pairs


def test_costly_pairs_are_reused_and_keep_most_of_the_steps(stage):
    reused, fresh = (
        opened(stage(f"exact_ot(batch=4096, reuse={reuse})", steps=3000)) for reuse in ("none", 1)
    )
    assert reused.cell.steps > 2300 > 800 > fresh.cell.steps
    assert reused.cell.step_seconds[1] * reused.reuse == pytest.approx(fresh.cell.step_seconds[1])
    assert len(reused.block(0, 16 * reused.reuse).x0.unique(dim=0)) == 4096


@pytest.mark.parametrize(
    ("method", "equal"), [("exact_ot(batch=64)", "compute"), ("exact_ot(batch=4096)", "steps")]
)
def test_pairs_are_fresh_where_they_are_cheap_or_not_paid_for(method, equal, stage):
    assert len(opened(stage(method, equal=equal)).block(0, 32).x0.unique(dim=0)) == 32 * 256


def test_a_loss_pays_for_the_work_that_it_declares(stage):
    class Declaring(rb.Method):
        def loss(self, model, pairs, ctx):
            ctx.charge(0.5)
            return super().loss(model, pairs, ctx)

    ours, plain = (
        opened(stage(method)).cell.step_seconds[2] for method in (Declaring(), "independent")
    )
    assert ours == pytest.approx(plain + 0.5)


def test_snapshots_of_all_methods_lie_at_the_same_seconds(stage, trained):
    runs = [trained(stage(method, steps=500)) for method in ("independent", "exact_ot")]
    ours, theirs = ([point.seconds for point in run.curve][-4:] for run in runs)
    assert ours == pytest.approx(theirs, rel=0.02)


def test_a_method_is_charged_for_its_whole_lineage(stage, trained):
    spec = "reflow(base=exact_ot(batch=64), pairs=1024, nfe=8, steps=30)"
    student = stage(spec, steps=50, equal="steps")
    account = trained(student).account
    assert (account.total_steps, account.solves, account.teacher_calls) == (80, 50 * 4, 1024 * 8)
    assert (
        account.seconds > account.seconds_teacher == trained(student.teacher()).account.seconds > 0
    )


def test_time_that_merely_passes_is_not_charged(stage, trained):
    idle, busy = (trained(stage(Sleepy(nap=nap), steps=30)) for nap in (0.0, 0.005))
    assert (idle.steps, idle.account.seconds) == (busy.steps, busy.account.seconds)


def test_work_outside_torch_is_charged_all_the_same(stage, trained):
    run = trained(stage(Laborious(reuse=1), steps=30))
    assert 0.005 < run.account.seconds_pair / run.steps < 0.02
    assert (run.steps, run.account.seconds > run.budget) == (3, True)


def test_a_coupling_that_solves_a_linear_system_can_be_priced(stage, trained):
    run = trained(stage("oracle", "gaussian(covariance=rotated)", steps=5))
    assert run.account.seconds_pair > 0


def test_beside_a_costly_step_pairing_is_free_and_a_teacher_is_not(stage, trained):
    def steps(method, **training):
        return trained(stage(method, steps=100, **training)).steps

    assert steps("exact_ot(batch=4096, reuse=1)") < 50
    assert steps("exact_ot(batch=4096, reuse=1)", step_seconds=1.0) == 100
    assert steps("reflow(reuse=1)", step_seconds=1.0) < 25


@pytest.mark.parametrize("network", ["preconditioned", "tabular", "plain"])
def test_two_small_calls_give_the_price_of_a_large_one(network, stage):
    own = stage(dataset="digits(labels=true)", network=network)
    counted = Meter.of(trial_call(own, 777)).counted
    assert PricedModel.of(own).seconds(777) == pytest.approx(counted, rel=0.01)
