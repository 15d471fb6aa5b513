from contextlib import suppress
from dataclasses import FrozenInstanceError, dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reflowbench as rb
from reflowbench.errors import InputError
from reflowbench.plugins.registry import Registry
from reflowbench.plugins.specs import parse, resolve, spec_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


class Anything(rb.Method):
    text: str = ""
    count: int = 0
    rate: float = 1.0
    flag: bool = False
    inner: rb.Method | None = None


REGISTRY = Registry([Anything])


def methods(spec):
    return resolve(spec, "method", REGISTRY)


def test_lists_are_axes_also_inside_a_nested_spec():
    assert [spec_of(m) for m in methods("reflow(base=exact_ot(batch=[4, 8]), rounds=[1, 2])")] == [
        "reflow(base=exact_ot(batch=4), rounds=1)",
        "reflow(base=exact_ot(batch=4), rounds=2)",
        "reflow(base=exact_ot(batch=8), rounds=1)",
        "reflow(base=exact_ot(batch=8), rounds=2)",
    ]


@pytest.mark.parametrize(
    ("spec", "label"),
    [
        ("exact_ot", "exact_ot(batch=256)"),
        ("exact_ot(solver='scipy')", "exact_ot(batch=256, solver=scipy)"),
        ("exact_ot(cost=pca(k=2))", "exact_ot(batch=256, cost=pca(k=2))"),
        ("sinkhorn(epsilon=1, absolute=True)", "sinkhorn(batch=256, epsilon=1.0, absolute=true)"),
        ("reflow(base=independent())", "reflow(rounds=1)"),
    ],
)
def test_one_plugin_has_one_label(spec, label):
    assert [spec_of(m) for m in methods(spec)] == [label]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("exactot", "Did you mean exact_ot.*independent"),
        ("exact_ot(bacth=4)", "Did you mean batch.*solver"),
        ("exact_ot(batch=big)", "batch=big.*integer"),
        ("exact_ot(batch=2.5)", "integer"),
        ("exact_ot(batch=true)", "integer"),
        ("exact_ot(batch=0)", "greater than 0"),
        ("exact_ot(batch=[])", "list is empty"),
        ("exact_ot(batch=1, batch=2)", "twice|repeated"),
        ("exact_ot(batch=10000000000)", "GiB"),
        ("exact_ot(solver=lap)", "'scipy' or 'pot'"),
        ("exact_ot(cost=euclid)", "Unknown cost.*cosine"),
        ("exact_ot(256)", "name\\(field=value"),
        ("sinkhorn(epsilon=1e999)", "not finite"),
        ("reflow(base=3)", "base=3"),
        ("reflow(solver=rk4, nfe=6)", "multiple of 4"),
        ("__import__('os').getcwd()", "Cannot read"),
        ("anything(count=[" + "1," * 400 + "], rate=[" + "1," * 400 + "])", "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_spec_is_refused_with_its_cause(spec, message):
    with pytest.raises(InputError, match=message):
        methods(spec)


fields = {
    "text": st.text(),
    "count": st.integers(-(10**9), 10**9),
    "rate": st.floats(allow_nan=False, allow_infinity=False),
    "flag": st.booleans(),
}


@seeded
@given(
    st.builds(Anything, inner=st.none() | st.builds(Anything, **fields), **fields), st.booleans()
)
def test_a_printed_spec_builds_the_same_plugin(plugin, complete):
    assert methods(spec_of(plugin, complete=complete)) == [plugin]


tokens = ["exact_ot", "reflow", "batch", "base", "cost", *"()[]=,-1'.* ", "none", "0.5", "\0", "é"]


@seeded
@given(st.lists(st.sampled_from(tokens)).map("".join))
def test_any_text_gives_plugins_or_a_clear_error(text):
    with suppress(InputError):
        assert len(methods(text)) == parse(text).count()


def test_a_plugin_is_frozen_with_or_without_the_decorator():
    @dataclass(frozen=True)
    class Decorated(rb.Method):
        batch: int = 4

    for plugin in (Decorated(batch=8), Anything()):
        with pytest.raises(FrozenInstanceError):
            plugin.batch = 2
