import pytest
import torch
from safetensors.torch import save_file

import reflowbench as rb
from reflowbench.errors import InputError
from tests.api.own_flows import conditional_gaussian, gaussians


@pytest.mark.parametrize(("kind", "nfe"), [("labels", 4), ("vectors", 3)])
def test_a_few_calls_keep_a_narrow_axis_and_can_be_saved(kind, nfe, tmp_path):
    flow, calls = conditional_gaussian(kind, rows=4096), []
    fitted = rb.fit_sampler(flow.velocity, flow.source, flow.target, nfe, condition=flow.condition)
    x1 = fitted(flow.source, flow.condition)
    assert (x1 - flow.mean).std(0).tolist() == pytest.approx([1, 0.1], rel=0.1)

    def counted(x, t, given):
        calls.append(len(x))
        return flow.velocity(x, t, given)

    fitted.save(tmp_path / "four")
    loaded = rb.load_sampler(tmp_path / "four", counted)
    assert torch.equal(loaded(flow.source, condition=flow.condition), x1)
    assert 0 < len(calls) <= nfe
    with pytest.raises(InputError, match="with a condition"):
        loaded(flow.source)


def test_a_saved_sampler_keeps_the_shape_and_the_direction_of_time(tmp_path):
    velocity, source, target, sd = gaussians(3, 2, rows=1024)

    def backwards(x, t):
        return -velocity(x, 1 - t)

    rb.fit_sampler(backwards, source, target, reverse_time=True).save(tmp_path / "mine")
    loaded = rb.load_sampler(tmp_path / "mine", backwards)
    torch.testing.assert_close(loaded(source[:1]), 1 + sd * source[:1], atol=0.1, rtol=0)
    with pytest.raises(InputError, match=r"shape \(3, 2\)"):
        loaded(source.flatten(1))

    save_file({"weight": sd}, theirs := tmp_path / "weights")
    before = theirs.read_bytes()
    with pytest.raises(InputError, match="exists"):
        loaded.save(theirs)
    with pytest.raises(InputError, match="not a sampler"):
        rb.load_sampler(theirs, backwards)
    assert theirs.read_bytes() == before


def test_a_flow_that_diverges_gets_no_sampler():
    with pytest.raises(InputError, match="diverges"):
        rb.fit_sampler(lambda x, t: x / 0, *gaussians(2, rows=64)[1:3])
