from pathlib import Path

import pytest

import reflowbench.methods
from reflowbench.errors import InputError
from reflowbench.grid.plan import Plan
from reflowbench.grid.presets import presets
from reflowbench.grid.study import Study, read_study

SORTED = (
    "class Sorted(rb.Method):\n def pair(self, x0, x1, ctx): return x0.sort(0)[0], x1.sort(0)[0]"
)


def plan(study=None, **flags):
    return Plan(*read_study(study, flags))


def rows(planned):
    return sorted((node.labels["method"], node.labels["steps"]) for node in planned.reported)


def test_flags_alone_run_exactly_that_grid():
    methods = ["independent", "exact_ot(batch=[4,8])", "independent", "reflow(rounds=2)"]
    planned = plan(datasets="mixture(dim=[2,3])", methods=methods, seeds=5, steps=[10, 20])
    assert planned.cell_count == 2 * 4 * 2 * 5
    # The first round of reflow is trained as a teacher, on the `independent` that is there anyway.
    assert len(planned.nodes) == 2 * 5 * 2


def test_controls_train_as_long_as_each_reflow_in_all():
    methods = ["reflow(rounds=[1,2], steps=30)"]
    planned = plan(datasets="moons", methods=methods, controls="independent", steps=100)
    assert rows(planned)[:2] == [("independent", 130), ("independent", 160)]


def test_an_extra_block_inherits_the_controls_unless_it_has_its_own():
    extra = [{"datasets": "scurve"}, {"datasets": "checkerboard", "controls": []}]
    grid = Study(datasets="moons", methods="reflow", controls="independent", extra=extra)
    controlled = [node.labels["dataset"] for node in Plan(grid).reported if not node.teacher]
    assert controlled == ["moons", "scurve"]


def test_a_reflow_is_labelled_with_its_round_and_the_batch_of_its_base():
    (node,) = plan(
        datasets="mixture(dim=3)", methods="reflow(base=exact_ot(batch=8), rounds=2)"
    ).reported
    labels = [node.labels[name] for name in ("dataset", "dim", "family", "batch", "round")]
    assert labels == ["mixture", 3, "reflow", 8, 2]


def test_a_method_is_skipped_where_it_does_not_apply():
    planned = plan(datasets=["moons", "brenier"], methods="oracle")
    assert [node.labels["dataset"] for node in planned.reported] == ["brenier"]
    assert [skip["dataset"] for skip in planned.skipped] == ["moons"]


@pytest.mark.parametrize("name", presets())
def test_every_preset_resolves(name):
    assert plan(name).cell_count > 0


@pytest.mark.parametrize("study", ["smoke", "quick"])
def test_a_new_file_in_methods_joins_and_a_broken_one_harms_only_itself(study, write, monkeypatch):
    folder = write("sorted.py", SORTED).parent
    write("unparsable.py", "class (")
    write("raises.py", "1 / 0\nclass Raises(rb.Method): pass")
    monkeypatch.setattr(
        reflowbench.methods, "__path__", [*reflowbench.methods.__path__, str(folder)]
    )
    planned = plan(study)
    assert {"sorted", "independent", "reflow"} <= {
        node.labels["family"] for node in planned.reported
    }
    assert all(
        name in " ".join(planned.warnings) for name in ("unparsable.py", "ZeroDivisionError")
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sedes = 3", "Did you mean seeds"),
        ("[training]\nwidht = 3", r"\[training\].*Did you mean width"),
        ("[[extra]]\nmethod = 'x'", "Did you mean methods"),
        ("[training]\nnetwork = 'plian'", "Did you mean plain"),
        ("[training]\noptimiser = 'lion'", "'adam' or 'sgd'"),
        ("[evaluation]\nsolvers = ['rk5']", "rk4"),
        ("steps = 'many'", "steps = 'many'.*integer"),
        ("steps = 1.5", "integer"),
        ("seeds = 0", "number of seeds"),
        ("seeds = true", "integer"),
        ("seeds = 1000000000000", "limit"),
        ("seeds = 60000\nsteps = [1, 2]", "120,000 cells"),
        ("seeds = = 3", "line 3"),
        ("plugins = 'gone.py'", "gone.py does not exist"),
        ("[[extra]]\nmethods = [3]", "3 is not a method"),
    ],
)
def test_a_mistake_in_a_study_is_refused_with_its_cause(text, message, tmp_path):
    path = tmp_path / "study.toml"
    path.write_text(f"datasets = 'moons'\nmethods = 'independent'\n{text}")
    with pytest.raises(InputError, match=message):
        plan(path)


@pytest.mark.parametrize(
    ("body", "flags", "message"),
    [
        ("Bad(rb.Method): batch: int = 0", {"methods": "bad"}, "batch=0"),
        ("Bad(rb.Method):\n def teacher(self): 1 / 0", {"methods": "bad"}, "bad.py, line 6"),
        ("Bad(rb.Dataset): dim: int = 2", {"datasets": "bad"}, "must define target"),
        ("Moons(rb.Dataset): pass", {}, "defined twice"),
    ],
)
def test_a_faulty_plugin_is_refused_before_training(body, flags, message, write):
    grid = {"datasets": "moons", "methods": "independent"} | flags
    with pytest.raises(InputError, match=message):
        plan(plugins=write("bad.py", f"class {body}"), **grid)


def test_a_study_saved_on_windows_finds_its_files_beside_it(tmp_path, write):
    write("sorted.py", SORTED)
    (tmp_path / "points.csv").write_text(
        "a,b\n" + "".join(f"{i**0.5},{i % 7 + 0.5}\n" for i in range(99))
    )
    text = "plugins = ['sorted.py']\r\nmethods = ['sorted']\r\n"
    text += "datasets = ['file(target=\"points.csv\")']"
    (tmp_path / "study.toml").write_bytes(text.encode("utf-8-sig"))
    assert Path.cwd() != tmp_path
    (node,) = plan(tmp_path / "study.toml").reported
    assert (node.labels["dataset"], node.labels["dim"]) == ('file(target="points.csv")', 2)
