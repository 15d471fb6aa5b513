"""How a run's samplers are chosen, paid for, stored and used."""

from dataclasses import replace

import pytest
import torch

import reflowbench as rb
from reflowbench.core.randomness import stream
from reflowbench.core.terms import LADDER
from reflowbench.datasets.gaussian import Gaussian
from reflowbench.estimators.draw import Draw
from reflowbench.plugins.cost import SquaredEuclidean
from reflowbench.plugins.draws import distinct_targets
from reflowbench.plugins.registry import Registry
from reflowbench.results.reader import read_results
from reflowbench.study.plan import Plan
from reflowbench.study.runner import run_on
from reflowbench.study.study import read_study
from reflowbench.training.flow import Flow
from reflowbench.training.sampling import Candidates, Teacher, choose_samplers
from reflowbench.training.validation import Validator, make_scorer
from tests.conftest import TINY, InProcess

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def everything(make):
    return Candidates(searched=tuple(map(make, Registry().names("sampler"))))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, evaluation = tmp_path_factory.mktemp("study"), TINY | {"samplers": ["*"]}
    settings = {"datasets": "eight_gaussians", "methods": ["independent", "distil"], "seeds": 1}
    settings |= {"steps": 400, "evaluation": evaluation | {"scored": 2048}}
    run_on(InProcess(), Plan(*read_study(None, settings)), folder)
    return folder, read_results(folder).metrics


def chosen(table, method, metric):
    rows = table.query("solver == 'chosen' and method == @method and metric == @metric")
    return rows.set_index("nfe")


def test_the_chosen_sampler_is_far_better_than_euler_on_held_out_points(study):
    ours = chosen(study[1], "independent", "score")["value"]
    euler = study[1].query("method == 'independent' and solver == 'euler' and metric == 'score'")
    assert list(ours.index) == list(LADDER)
    assert (ours[[1, 2, 4]] < euler.set_index("nfe")["value"][[1, 2, 4]] / 3).all()


def test_a_one_step_student_has_only_its_own_sampler(study):
    rows = chosen(study[1], "distil", "calls")
    assert (set(rows["sampler"]), set(rows["value"])) == ({"own"}, {1})


@pytest.mark.parametrize(("nfe", "rung"), [(1, 1), (3, 2), (4, 4), (100, 32)])
def test_a_loaded_flow_makes_the_stated_calls_and_earns_the_stated_score(study, make, nfe, rung):
    flow, calls, data = rb.load(study[0], "independent"), [], make("eight_gaussians")
    flow.model.register_forward_hook(lambda module, given, _: calls.append(len(given[0])))
    x1 = flow.sample(flow.source(4096), nfe=nfe)
    assert sum(calls) / 4096 == chosen(study[1], "independent", "calls")["value"][rung] <= nfe
    scorer = make_scorer(data, SquaredEuclidean(), CPU)
    real = scorer.summarise(distinct_targets(data, "heldout", 8192, stream("real")))
    ours, stated = scorer.score(Draw(x1), real), chosen(study[1], "independent", "score").loc[rung]
    assert ours.value == pytest.approx(stated["value"], abs=3 * (ours.stderr + stated["stderr"]))
    assert (rb.sample(study[0], 4096, method="independent", nfe=nfe) == x1.numpy()).all()


def test_a_named_solver_replaces_the_chosen_sampler(study):
    flow = rb.load(study[0], "independent")
    x0 = flow.source(64)
    with torch.no_grad():
        middle = x0 + flow(x0, 0.0) / 3
        torch.testing.assert_close(flow.sample(x0, 1, "euler"), x0 + flow(x0, 0.0))
        shifted = middle + flow(middle, 1 / 3) * 2 / 3
    torch.testing.assert_close(flow.sample(x0, 2, "euler(shift=0.5)"), shifted)
    assert (flow.sample(x0, 4, "fitted") - flow.sample(x0, 32)).norm(dim=1).median() < 0.1


def test_a_sampler_in_a_users_file_joins_the_choice_and_is_loaded_again(run_here, write):
    # The map from N(0, I) to this Gaussian is known, and no rule of one call matches it.
    path = write(
        "mine.py",
        "class Shifted(rb.Dataset):\n"
        "    def target(self, n, rng):\n"
        "        return 3 + torch.randn(n, 2, generator=rng)\n"
        "class Knowing(rb.Sampler):\n"
        "    def sample(self, velocity, x0, nfe, fitted):\n"
        "        return x0 + 3 + 0 * velocity(x0, 0.0)\n",
    )
    results = run_here(datasets="shifted", plugins=[path], evaluation=TINY | {"samplers": ["*"]})
    assert chosen(results.metrics, "independent", "score")["sampler"][1] == "knowing"
    x0 = torch.ones(3, 2)
    assert torch.equal(rb.load(results.out).sample(x0, nfe=1), x0 + 3)


def test_held_out_rows_choose_nothing(stage, trained, everything):
    class Rows(rb.FiniteDataset):
        offset: float

        def load(self):
            train, validation, heldout = torch.randn(3, 200, 2, generator=stream("rows")).exp()
            return None, rb.Split(train, heldout + self.offset, validation)

    near, far = (
        trained(replace(stage(dataset=Rows(offset=offset), steps=60), samplers=everything))
        for offset in (0.0, 5.0)
    )
    assert near.samplers == far.samplers
    assert near.curve == far.curve


def test_fitting_is_charged_and_a_short_run_goes_without(stage, trained, make):
    plain, fitted, short = (
        trained(replace(stage(steps=steps), samplers=Candidates(searched=(make(sampler),))))
        for steps, sampler in ((400, "euler"), (400, "fitted"), (40, "fitted"))
    )
    assert plain.steps == 400 > fitted.steps > 360
    assert fitted.account.seconds == pytest.approx(plain.account.seconds, rel=0.01)
    assert (short.unaffordable, set(short.samplers.values())) == (["fitted"], {""})


def test_a_teachers_pairs_keep_the_narrow_axis_that_even_midpoint_steps_shrink(everything):
    sds = torch.tensor([0.03, 1.0])

    def field(x, t):
        return x * (t * sds**2 - (1 - t)) / ((1 - t) ** 2 + t**2 * sds**2)

    x0 = Gaussian(dim=2).source(2000, stream("pairs"))
    teacher = Teacher(Flow.of_field(field), everything, lambda: Draw(x0[:256]))
    kept = {
        solver: float(teacher(x0, None, solver, 16)[0][:, 0].std() / x0[:, 0].std() / sds[0])
        for solver in (None, "midpoint")
    }
    assert kept["midpoint"] < 0.7
    assert kept[None] == pytest.approx(1, abs=0.05)


def test_pictures_in_a_study_leave_the_other_data_sets_alone(run_here, tmp_path, numbers):
    class Squares(rb.Dataset):
        def target(self, n, rng):
            return torch.rand(n, 81, generator=rng)

        def image_shape(self):
            return 9, 9

    settings = {"training": {"network": "plain"}, "evaluation": TINY}
    alone = run_here(datasets="moons", **settings).metrics
    mixed = run_here(tmp_path / "mixed", datasets=["moons", Squares], **settings).metrics
    assert numbers(mixed.query("dataset == 'moons'")).equals(numbers(alone))
    assert "target_variance" in set(alone["metric"]) - set(mixed.query("dim == 81")["metric"])


def test_a_sampler_of_fewer_calls_is_kept_where_more_calls_score_worse(make):
    # The flow ends at 3 + N(0, I), and one Euler step at N(0, I), which is the target.
    class Noise(rb.Dataset):
        def target(self, n, rng):
            return torch.randn(n, 2, generator=rng)

    flow = Flow.of_field(lambda x, t: torch.full_like(x, 6 * t))
    data, candidates = Noise(), Candidates((make("euler"), make("midpoint")))
    validator = Validator(data, 0, make_scorer(data, SquaredEuclidean(), CPU))
    chosen = choose_samplers(flow, candidates, validator)
    assert {(one.sampler, one.nfe) for one in chosen.values()} == {(None, 1)}
