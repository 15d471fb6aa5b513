"""A key changes with everything that a number depends on, and with nothing else."""

import ast
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

import reflowbench as rb
from reflowbench.plugins.loading import load_file
from reflowbench.results.store import Store
from reflowbench.study import syntax
from reflowbench.study.keys import Fingerprints
from reflowbench.study.plan import Plan
from reflowbench.study.study import Study


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture(autouse=True)
def forget_neighbours():
    yield
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]


PACKAGE_FILES = {
    "bench/reflowbench/a/__init__.py": "from .settings import X",
    "bench/reflowbench/a/settings.py": "X = 1",
    "bench/reflowbench/a/b/__init__.py": "",
    "bench/reflowbench/a/b/entry.py": (
        "from . import near\nfrom ..far import Y\nfrom ...c import Z\nfrom ...errors import E\n"
        "def f():\n import reflowbench.networks.net"
    ),
    "bench/reflowbench/a/b/near.py": "",
    "bench/reflowbench/a/far.py": "",
    "bench/reflowbench/c/__init__.py": "from reflowbench.c.d.deep import *",
    "bench/reflowbench/c/d/deep.py": "",
    "bench/reflowbench/networks/__init__.py": "",
    "networks/net.py": "from .blocks import B",
    "networks/blocks.py": "",
}
UNUSED = ["bench/reflowbench/a/b/other.py", "bench/reflowbench/errors.py", "networks/other.py"]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    put(tmp_path, PACKAGE_FILES | dict.fromkeys(UNUSED, ""))
    monkeypatch.setattr(syntax, "PACKAGE", tmp_path / "bench/reflowbench")
    return lambda: Fingerprints().of_module("reflowbench.a.b.entry")


@pytest.mark.parametrize("name", [*PACKAGE_FILES, *UNUSED])
def test_a_module_counts_with_all_that_importing_it_runs(name, checkout, tmp_path):
    before, text = checkout(), (tmp_path / name).read_text()
    put(tmp_path, {name: f'"""Words."""\n\n{text}\n# More words.'})
    assert checkout() == before
    put(tmp_path, {name: text + "\nNEW = 2"})
    assert (checkout() != before) == (name in PACKAGE_FILES)


def test_an_installed_copy_has_the_keys_of_a_checkout(checkout, tmp_path, monkeypatch):
    before, installed = checkout(), tmp_path / "lib/site-packages/reflowbench"
    shutil.copytree(tmp_path / "bench/reflowbench", installed)
    shutil.copytree(tmp_path / "networks", installed / "networks", dirs_exist_ok=True)
    monkeypatch.setattr(syntax, "PACKAGE", installed)
    assert checkout() == before


def test_a_module_that_is_not_there_has_no_key(checkout):
    with pytest.raises(ModuleNotFoundError):
        Fingerprints().of_module("reflowbench.a.moved")


@pytest.mark.parametrize("init", [{}, {"my_lib/__init__.py": "", "my_lib/unused.py": "print 1"}])
@pytest.mark.parametrize("edited", ["my_lib/inner/near.py", "my_lib/far.py", "my_last.py"])
def test_a_plugin_follows_its_neighbours_relative_imports(edited, init, tmp_path):
    files = {
        "plugin.py": "from my_lib.inner.first import X\nclass Thing: pass",
        "my_lib/inner/first.py": "from . import near\nfrom ..far import X",
        "my_lib/inner/near.py": "",
        "my_lib/far.py": "from my_last import X",
        "my_last.py": "X = 1",
    }
    put(tmp_path, files | init)
    cls = load_file(tmp_path / "plugin.py").Thing
    before = Fingerprints().of_class(cls)
    put(tmp_path, {edited: files[edited] + "  # Words."})
    assert Fingerprints().of_class(cls) == before
    put(tmp_path, {edited: files[edited] + "\nX = 2"})
    assert Fingerprints().of_class(cls) != before


def test_neighbours_that_swap_their_texts_are_other_code(tmp_path):
    put(tmp_path, {"p.py": "import my_a, my_b\nclass Thing: pass"})
    put(tmp_path, {"my_a.py": "X = 1", "my_b.py": "X = 2"})
    cls = load_file(tmp_path / "p.py").Thing
    before = Fingerprints().of_class(cls)
    put(tmp_path, {"my_a.py": "X = 2", "my_b.py": "X = 1"})
    assert Fingerprints().of_class(cls) != before


PLAIN = """
class Thing:
    size = 1
    def idle(self): pass
    def f(self, x, y):
        class Inner: pass
        try: z = round(x, ndigits=2)
        except TypeError: return None
        if z: return [v + 1 for v in (y, 'a')], f'{x:>{y}}'
"""
WORDY = '''
"""A module."""

class Thing:
    """A class."""

    size = 0x1  # A comment.
    """A field."""

    def idle(self):
        """Nothing."""

    def f(
        self,
        x,
        y,
    ):
        """A method."""

        class Inner:
            """Another class."""

        try:
            z = round(
                x,
                ndigits=2,
            )
        except TypeError:
            return None
        if (z):
            return [v + 1 for v in (y, u"a")], f"{x:>{y}}"
'''


@pytest.fixture(params=["file", "notebook"])
def key(request, tmp_path):
    def of(source):
        if request.param == "file":
            put(tmp_path, {"plugin.py": source})
            return Fingerprints().of_class(load_file(tmp_path / "plugin.py").Thing)
        names = {"__name__": "__main__"}
        exec(source, names)
        return Fingerprints().of_class(names["Thing"])

    return of


def test_comments_docstrings_and_layout_change_no_key(key):
    assert key(PLAIN) == key(WORDY)


def test_each_change_of_meaning_has_a_key_of_its_own(key):
    edits = [("size = 1", f"size = {value}") for value in ("1.0", "True", "'1'", "None", "[]", "0")]
    edits += [("ndigits=2", "number=2"), ("ndigits=2", "2"), ("x, y)", "y, x)"), ("v + 1", "v - 1")]
    edits += [("'a'", "''"), ("'a'", "b'a'"), ("{x:", "{x!r:"), ("if z", "if not z")]
    edits += [("return None", "return 'words'"), ("x, y)", "x, *y)"), ("TypeError", "KeyError")]
    keys = {key(PLAIN), *(key(PLAIN.replace(*edit)) for edit in edits)}
    assert len(keys) == len(edits) + 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("if x:\n   a()\n  b()", "if x:\n   a()\n   b()"),
        ("a()\n  try:\n   b()\n  except E: c()", "try:\n   a()\n   b()\n  except E: c()"),
        ("return x[1:]", "return x[:1]"),
    ],
)
def test_the_same_words_in_another_structure_are_other_code(one, other, key):
    start = "class Thing:\n def f(self, x):\n  "
    assert key(start + one) != key(start + other)


@pytest.mark.parametrize(
    ("line", "changes"),
    [
        ("def f(self, x): raise ValueError({})", False),
        ("def f(self, x): assert x, {}", False),
        ("def unsuited(self, x): return {}", False),
        ("def f(self, x): return embed({})", True),
    ],
)
def test_a_plugins_messages_change_no_key_but_its_other_text_does(line, changes, tmp_path):
    def key(text):
        put(tmp_path, {"plugin.py": f"class Thing:\n {line.format(text)}"})
        return Fingerprints().of_class(load_file(tmp_path / "plugin.py").Thing)

    assert (key("'this is too large'") != key("f'{x} is far too large.'")) == changes


def test_the_packages_notes_change_no_key_but_its_names_do(checkout, tmp_path):
    def key(note, name):
        put(tmp_path, {"bench/reflowbench/a/far.py": f"say({note})\nstream({name!r})"})
        return checkout()

    before = key("'Left out some rows.'", "held-out pairs")
    assert key("f'{n} rows were dropped.'", "held-out pairs") == before
    assert key("'Left out some rows.'", "held-out points") != before


def test_no_text_that_decides_a_number_passes_for_a_message():
    takes_text = {"stream", "rng", "einsum", "Measurement", "record", "parse", "resolve", "query"}
    texts = [
        argument.value
        for path in syntax.PACKAGE.rglob("*.py")
        if path.parent.name in ("training", "evaluation", "metrics", "estimators", "plugins")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in takes_text
        for argument in node.args
        if isinstance(argument, ast.Constant) and isinstance(argument.value, str)
    ]
    assert "validation" in texts
    assert not [*filter(syntax.PROSE.search, texts)]


@pytest.mark.parametrize(
    "use",
    [
        "import my_lib.first as first\nclass Thing:\n def f(self): return first.X",
        "import my_lib.first\nclass Thing:\n def f(self): return my_lib.first.X",
        "class Thing:\n def f(self):\n  from my_lib import first\n  return first.X",
    ],
)
@pytest.mark.parametrize("init", [{}, {"my_lib/__init__.py": ""}])
def test_a_notebook_class_follows_a_users_package(use, init, tmp_path, monkeypatch):
    put(tmp_path, {"my_lib/first.py": "from .second import X", "my_lib/second.py": "X = 1"} | init)
    monkeypatch.syspath_prepend(tmp_path)
    names = {"__name__": "__main__"}
    exec(use, names)
    before = Fingerprints().of_class(names["Thing"])
    import_module("my_lib.first")
    assert Fingerprints().of_class(names["Thing"]) == before
    put(tmp_path, {"my_lib/second.py": "X = 2"})
    assert Fingerprints().of_class(names["Thing"]) != before


def test_a_class_that_calls_a_solver_follows_the_solver(key, monkeypatch):
    source = "import reflowbench as rb\nclass Thing:\n def f(self, x): return rb.assign(x, x)"
    before, read = key(source), Path.read_bytes
    solver = Path(import_module(rb.HOMES["assign"]).__file__)
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"X=1" * (path == solver))
    assert key(source) != before


@pytest.mark.parametrize(
    ("module", "trained", "evaluated"),
    [
        ("training/stepper.py", 2, 2),
        ("transport/exact/dense/auction.py", 1, 2),
        ("estimators/two_sample.py", 0, 2),
        ("estimators/classifier.py", 0, 2),
        ("evaluation/checks.py", 0, 2),
        ("report/build.py", 0, 0),
    ],
)
def test_editing_the_package_redoes_what_depends_on_it(module, trained, evaluated, monkeypatch):
    def keys():
        runs = Plan(Study(datasets="moons", methods=["independent", "exact_ot"])).reported
        return {run.weights_key(0) for run in runs}, {run.record_key(0) for run in runs}

    before, edited, read = keys(), syntax.PACKAGE / module, Path.read_bytes
    assert edited.is_file()
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"X=1" * (path == edited))
    assert [len(new - old) for new, old in zip(keys(), before, strict=True)] == [trained, evaluated]


class Reads(rb.Method):
    where: object = None


def field_key(value):
    return Fingerprints().of_value(Reads(where=value))


@pytest.mark.parametrize("form", [Path, str, lambda path: (path,), lambda path: {"a": str(path)}])
def test_a_field_that_names_a_folder_counts_by_what_it_holds(form, tmp_path):
    folder = tmp_path / "pictures"
    put(folder, {"cats/a.png": "1", "b.png": "2"})
    (folder / "cats/loop").symlink_to(folder)
    keys = [field_key(form(folder))]
    folder = folder.rename(tmp_path / "moved")
    put(folder, {".DS_Store": "litter"})
    with Store(folder / "results").exclusive():
        put(folder, {"results/report.md": "output"})
    assert field_key(form(folder)) == keys[0]
    for change in (
        lambda: put(folder, {"cats/a.png": "3"}),
        lambda: put(folder, {"c.png": "2"}),
        lambda: (folder / "cats").rename(folder / "dogs"),
        (folder / "b.png").unlink,
    ):
        change()
        keys.append(field_key(form(folder)))
    assert len(set(keys)) == 5


def test_a_table_in_memory_counts_by_each_cell_and_name():
    def key(labels="aab", last=2.0, name="x"):
        when = pd.to_datetime(["2020-01-01"] * 3)
        columns = {"text": [*labels], "kind": pd.Categorical([*labels]), "when": when}
        return field_key(pd.DataFrame(columns | {name: [0, 1, last]}))

    assert len({key(), key(), key(labels="aac"), key(last=2.5), key(name="y")}) == 4


def test_a_mark_or_a_word_is_not_mistaken_for_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = field_key(".")
    put(tmp_path, {"mean/a": "1", "sum/a": "1"})
    assert field_key(".") == before
    assert field_key("mean") != field_key("sum")


def test_a_class_of_an_imported_package_follows_an_import_in_its_body(tmp_path, monkeypatch):
    thing = "class Thing:\n def f(self):\n  from .late import X\n  return X"
    put(tmp_path, {"my_lib/thing.py": thing, "my_lib/late.py": "X = 1"})
    monkeypatch.syspath_prepend(tmp_path)
    cls = import_module("my_lib.thing").Thing
    before = Fingerprints().of_class(cls)
    put(tmp_path, {"my_lib/late.py": "X = 2"})
    assert Fingerprints().of_class(cls) != before


def test_a_builtin_has_one_key_whether_it_is_imported_or_run_from_its_file():
    module = import_module("reflowbench.methods.independent")
    loaded = load_file(Path(module.__file__))
    assert Fingerprints().of_class(loaded.Independent) == Fingerprints().of_class(
        module.Independent
    )


FLIP = "class Flip(rb.Method):\n def pair(self, x0, x1, ctx): return x0, x1.roll({}, 0)"


@pytest.mark.parametrize(
    ("setup", "expression", "edit", "changes"),
    [
        ("def g(): return 1\nTABLE = {'a': g}", "TABLE['a']()", "TABLE['a'] = lambda: 2", True),
        ("class Box: pass\nbox = Box()\nbox.by = 1", "box.by", "box.by = 2", True),
        ("net = torch.nn.Linear(2, 2)", "net(x0)", "net.bias.data += 1", True),
        ("net = torch.nn.Linear(2, 2)", "net(x0)", "net = copy.deepcopy(net)", False),
        ("class A:\n def __len__(s): return 1", "len(A())", "A.__len__ = lambda s: 2", True),
        ("g = functools.partial(max, 1)", "g(0)", "g = functools.partial(max, 2)", True),
        ("g = functools.cache(lambda: 1)", "g()", "g = functools.cache(lambda: 2)", True),
        ("g = functools.cache(lambda: 1)", "g()", "g()", False),
        ("me = None", "me", "me = Flip()", True),
        ("rng = 1", "ctx.rng", "rng = 2", False),
        (
            "import my_helpers",
            "my_helpers.BY",
            "(folder / 'my_helpers.py').write_text('BY = 2')",
            True,
        ),
    ],
)
def test_a_notebook_class_follows_what_it_uses_and_nothing_else(
    setup, expression, edit, changes, tmp_path, monkeypatch
):
    (tmp_path / "my_helpers.py").write_text("BY = 1")
    monkeypatch.syspath_prepend(tmp_path)
    names = {"__name__": "__main__", "folder": tmp_path}
    exec(
        f"import copy, functools, torch, reflowbench as rb\n{setup}\n{FLIP.format(expression)}",
        names,
    )
    before = Fingerprints().of_class(names["Flip"])
    exec(edit, names)
    assert (Fingerprints().of_class(names["Flip"]) != before) == changes
