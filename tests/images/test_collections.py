"""MNIST, Fashion-MNIST and CIFAR-10, on stand-in files and a server of the test's own."""

import hashlib
import os
import pickle
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch

from reflowbench.datasets.cifar10 import BATCHES, Cifar10
from reflowbench.datasets.mnist import FILES, FashionMnist, Mnist
from reflowbench.errors import InputError
from tests.images.stand_ins import DIGITS, LABELS, PHOTOS, write_cifar, write_mnist


def heldout(data):
    rows = data.splits[1]["heldout"][:]
    return data.restore(rows.points).round().byte().numpy(), rows.condition.numpy()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """MNIST's address leads to stand-in files on this machine."""
    folder = write_mnist(tmp_path / "server")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    sums = {path.name: hashlib.md5(path.read_bytes()).hexdigest() for path in folder.iterdir()}
    monkeypatch.setattr(Mnist, "address", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(Mnist, "checksums", sums)
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield folder
    server.shutdown()
    server.server_close()


def test_a_collection_is_downloaded_once(served):
    pictures, labels = heldout(Mnist(labels=True))
    assert np.array_equal(pictures, DIGITS)
    assert np.array_equal(labels, LABELS)
    for path in served.iterdir():
        path.unlink()
    assert np.array_equal(heldout(Mnist(labels=True))[0], DIGITS)


@pytest.mark.parametrize("spoil", [os.remove, lambda path: path.write_bytes(b"other bytes")])
def test_a_failed_download_says_what_to_do(spoil, served):
    spoil(served / f"{FILES[0]}.gz")
    with pytest.raises(InputError, match=r"Copy .* into .*cache.*mnist\(folder="):
        Mnist().load()


def test_a_download_is_tried_again_and_its_status_is_named(served, capfd):
    (served / f"{FILES[0]}.gz").unlink()
    with pytest.raises(InputError, match="404"):
        Mnist().load()
    assert capfd.readouterr().err.count('" 404') == 3


@pytest.mark.parametrize("form", ["binary", "python", "archive"])
def test_cifar10_is_read_in_each_published_form(form, tmp_path):
    data = Cifar10(folder=write_cifar(tmp_path, form), labels=True, mirror=True)
    pictures, labels = heldout(data)
    assert np.array_equal(pictures, PHOTOS.transpose(0, 2, 3, 1))
    assert np.array_equal(labels, LABELS)
    plain, mirrored = data.restore(data.splits[1].train[:]).chunk(2)
    assert torch.equal(plain.flip(2), mirrored)


def test_a_pickle_that_holds_more_than_arrays_is_not_loaded(tmp_path):
    write_cifar(tmp_path, "python")
    (tmp_path / "batches" / BATCHES[0]).write_bytes(pickle.dumps({b"data": print}))
    with pytest.raises(InputError, match=r"asks for builtins\.print"):
        Cifar10(folder=tmp_path).load()


def test_missing_cut_and_mistaken_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="does not hold mnist"):
        Mnist(folder=tmp_path).load()
    folder = write_mnist(tmp_path / "MNIST" / "raw")
    with pytest.raises(InputError, match="not hold the published Fashion-MNIST"):
        FashionMnist(folder=tmp_path).load()
    (folder / FILES[2]).write_bytes(bytes(16) + DIGITS.tobytes()[:-5])
    with pytest.raises(InputError, match="damaged"):
        Mnist(folder=tmp_path).load()


def test_fashion_mnist_is_the_published_one(fashion):
    split = fashion.data.splits[1]
    assert [len(x) for x in (split.train, split.validation, split.heldout)] == [57000, 3000, 10000]
    # The mean and sd by which the field normalises it.
    pixels = (split.train[:20000] + 1) / 2
    assert [pixels.mean(), pixels.std()] == pytest.approx([0.2860, 0.3530], abs=0.002)
    assert FashionMnist(labels=True).classes()[fashion.labelled.condition[0]] == "boot"


@pytest.mark.slow
def test_the_cifar10_preset_takes_a_few_steps_on_stand_in_data(tmp_path, run_here):
    pytest.importorskip("diffusers")
    few = {
        "points": 32,
        "scored": 32,
        "nfe": [1],
        "probes": 2,
        "sweep_batch": 0,
        "convergence": 9.0,
        "samplers": ["euler"],
    }
    results = run_here(
        study="cifar10",
        datasets=[Cifar10(folder=write_cifar(tmp_path / "cifar"), mirror=True)],
        methods=["exact_ot(batch=128)"],
        seeds=1,
        steps=3,
        training={"batch": 4, "network": "diffusers_unet(width=32, depth=1)"},
        evaluation=few,
    )
    (protocol,) = results.manifest["datasets"][0]["protocol"].values()
    assert not results.manifest["failures"]
    assert (protocol["network"], protocol["warm_up"], protocol["clip"]) == (
        "diffusers_unet",
        5000,
        1,
    )
    assert results.metrics.query("metric == 'score'")["value"].gt(0).all()
