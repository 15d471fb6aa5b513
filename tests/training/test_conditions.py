import pytest
import torch

import reflowbench as rb
from reflowbench.core.randomness import stream
from reflowbench.estimators.draw import as_vectors
from reflowbench.evaluation.coupling import condition_dependence
from reflowbench.training.cell import Cell
from reflowbench.training.pairs import PairStream

CPU = torch.device("cpu")


class Sorted(rb.Method):
    batch: int = 100

    def pair(self, x0, x1, ctx):
        return x0[x0[:, 0].argsort()], x1[x1[:, 0].argsort()]


class Shifted(rb.Dataset):
    """The target is its condition plus a little noise. The third class is rare."""

    vector: bool = False

    def conditional_target(self, n, rng):
        share, noise = torch.rand(n, generator=rng), 0.1 * torch.randn(n, 2, generator=rng)
        condition = 2 * share[:, None] if self.vector else (share > 0.5).long() + (share > 0.999)
        return condition.view(-1, 1) + noise, condition


def pairs_of(stage):
    pairs = PairStream(stage, 0, Cell(), None, CPU)
    pairs.prepare(pairs.rows_to_prepare())
    block = pairs.block(0, 64)
    given = as_vectors(block.condition, 3).view(64, 256, -1)
    return block, condition_dependence(block.x0.view(64, 256, 2), given)[0]


COUPLINGS = [
    "exact_ot",
    "exact_ot(replacement=true)",
    "exact_ot(cost=whitened)",
    "sinkhorn",
    "stable",
]
BY_CLASS = [*COUPLINGS, "sliced", "loom", "semidiscrete(iterations=20, tolerance=none)", Sorted()]


@pytest.mark.parametrize(
    ("method", "vector"), [*((m, False) for m in BY_CLASS), *((m, True) for m in COUPLINGS)]
)
def test_targets_keep_their_conditions_and_sources_are_independent_of_them(method, vector, stage):
    block, dependence = pairs_of(stage(method, Shifted(vector=vector)))
    assert (block.x1 - block.condition.view(-1, 1)).abs().max() < 0.6
    assert abs(dependence) < 0.02


@pytest.mark.parametrize("vector", [False, True])
def test_ignoring_conditions_shows_the_known_mistake(vector, stage):
    block, dependence = pairs_of(stage("exact_ot(conditions=ignore)", Shifted(vector=vector)))
    assert (block.x1 - block.condition.view(-1, 1)).abs().max() < 0.6
    assert dependence > 0.5


def test_a_pair_plugin_is_skipped_with_the_reason_where_conditions_are_continuous(stage):
    assert "continuous" in stage(Sorted(), Shifted(vector=True)).unsuited()
    assert stage(Sorted(), Shifted()).unsuited() is None


@pytest.mark.parametrize(
    "method", ["reflow", "distil", "mean_flow(base=exact_ot)", "shortcut", "w_flow"]
)
@pytest.mark.parametrize("vector", [False, True])
def test_a_student_or_an_objective_draws_what_is_asked_for(method, vector, stage, trained):
    own = stage(method, Shifted(vector=vector), steps=600)
    flow, x0 = own.flow(trained(own), CPU), torch.randn(200, 2, generator=stream(0))
    for value in (0, 1):
        asked = torch.full((200, 1), float(value)) if vector else torch.full((200,), value)
        assert flow.generate(x0, asked, "euler", 4)[0].mean() == pytest.approx(value, abs=0.15)


def test_the_mistake_is_flagged_and_scores_badly(run_here):
    evaluation = {"points": 256, "solvers": [], "nfe": [], "sweep_batch": 0, "samplers": ["euler"]}
    methods = "exact_ot(conditions=[respect, ignore])"
    metrics = run_here(
        datasets="conditional_moons", methods=methods, steps=500, evaluation=evaluation
    ).metrics
    wrong, right = (
        metrics.query("metric == 'score' and nfe == 4 and solver == 'euler'")
        .sort_values("method")
        .itertuples()
    )
    assert ("condition" in wrong.flags, "condition" in right.flags) == (True, False)
    assert wrong.value > 3 * right.value


def test_a_class_that_only_held_out_rows_have_is_measured_and_cannot_be_asked_for(run_here):
    class Lopsided(rb.FiniteDataset):
        def load(self):
            x, label = torch.randn(200, 2, generator=stream(0)), torch.arange(200) % 2
            label[0], label[-1] = 2, 3
            return None, rb.Split(x[:150], x[150:], condition=rb.Split(label[:150], label[150:]))

    run = run_here(datasets=Lopsided, methods=["exact_ot(cost=whitened)", "loom"])
    assert run.manifest["failures"] == []
    assert rb.sample(run.out, 5, method="loom", condition=2).shape == (5, 2)
    with pytest.raises(ValueError, match="No training row has the class '3'"):
        rb.sample(run.out, 5, method="loom", condition=3)


class Redrawn(rb.Method):
    def pair(self, x0, x1, ctx):
        return x0, ctx.dataset.target(len(x0), ctx.rng)


def test_a_plugin_that_draws_its_own_targets_gets_them_from_its_class(stage):
    block, _ = pairs_of(stage(Redrawn(), Shifted()))
    assert (block.x1 - block.condition.view(-1, 1)).abs().max() < 0.6


def test_a_new_coupling_does_not_inherit_its_parents_claim_to_respect_vectors(stage, make):
    class Flipped(type(make("exact_ot"))):
        def pair(self, x0, x1, ctx):
            return x0, x1.flip(0)

    assert "continuous" in stage(Flipped(), Shifted(vector=True)).unsuited()


def test_a_loss_may_ask_its_teacher_and_pays_for_it(stage, trained, make):
    class Online(rb.Method):
        def teacher(self):
            return make("independent")

        def loss(self, model, pairs, ctx):
            return (pairs.x0 + model(pairs.x0, 0.0) - ctx.flow(pairs.x0, nfe=8)).square().mean()

    own = stage(Online(), Shifted(), steps=400)
    run, x0 = trained(own), torch.randn(200, 2, generator=stream(0))
    ends = own.flow(run, CPU).generate(x0, torch.ones(200, dtype=int), "euler", 1)[0]
    assert (run.steps < 100, float(ends.mean())) == (True, pytest.approx(1, abs=0.2))
