"""What the figures show, read back from their pixels and their text."""

import io
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from PIL import Image

from reflowbench.report.figures import overview
from reflowbench.report.figures.pictures import pictures
from reflowbench.report.figures.sheet import Sheet, theme
from reflowbench.report.match import find_matches
from reflowbench.results.reader import read_results
from reflowbench.verdicts.rule import judge
from reflowbench.verdicts.runs import gather


def pixels(figure):
    return np.array(Image.open(io.BytesIO(figure.png)).convert("RGB"))


def place(image, zoom, picture):
    """Where the picture holds exactly this image, enlarged."""
    wanted = np.broadcast_to(image, (*image.shape[:2], 3)).repeat(zoom, 0).repeat(zoom, 1)
    height, width, _ = wanted.shape
    corners = np.argwhere((picture == wanted[0, 0]).all(-1))
    return [(y, x) for y, x in corners if np.array_equal(picture[y:, x:][:height, :width], wanted)]


@pytest.mark.parametrize(
    ("shape", "zoom", "methods"), [((28, 28, 1), 2, 5), ((32, 32, 3), 2, 2), ((48, 64, 3), 1, 6)]
)
def test_images_keep_their_pixels_and_each_noise_its_column(study, tmp_path, shape, zoom, methods):
    sets = np.random.default_rng(0).integers(0, 250, (methods, 6, 8, *shape), np.uint8)
    for method, own in enumerate(sets / 255):
        drawn = {"real": own[0], "images": own[1:5], "nearest": own[5]}
        study.run(str(method), str(method), [1]).pictures["toy", 2, "", str(method), 100] = drawn
    results = read_results(study.write(tmp_path))
    (case,) = gather(results)
    with theme():
        (figure,) = pictures(results, case, {run.method: run for run in case.runs}, {})
    picture, (first, *_, last) = pixels(figure), sets
    assert picture.shape[0] < 950
    assert figure.pixels_wide == picture.shape[1] <= 1080
    assert place(first[0, 2], zoom, picture)
    for drawn in (first, last):
        ys, xs = zip(*(place(image, zoom, picture)[0] for image in drawn[1:, 2]), strict=True)
        assert (list(ys), len(set(xs))) == (sorted(ys), 1)


@pytest.fixture
def headline(study):
    jitter = np.array([1, 1.01, 0.99])
    study.run("again", "again", jitter[::-1], round=1)
    for power in range(2, 17, 2):
        study.run(f"ot(batch={2**power})", "ot", jitter * (0.5 if power in (12, 14) else 2))
    with theme():
        return overview.matching_batches(list(find_matches(gather(study.results())[0])))


def test_the_headline_colours_each_batch_by_who_is_ahead(headline):
    picture = pixels(headline)[40:].astype(int)
    reflow, ot = (
        np.flatnonzero((abs(picture - np.multiply(to_rgb(colour), 255)) < 9).all(-1).any(0))
        for colour in overview.TILES[::3]
    )
    assert len(reflow) / len(ot) == pytest.approx(6 / 2, 0.05)
    assert reflow.min() < ot.min() < ot.max() < reflow.max()


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_the_headline_names_every_batch(headline):
    text = subprocess.run(["pdftotext", "-", "-"], input=headline.pdf, capture_output=True).stdout
    assert {"4", "16", "64", "256", "1k", "4k", "16k", "64k"} <= set(text.decode().split())


def test_a_long_grid_of_verdicts_keeps_its_words_whole_and_legible(study, monkeypatch):
    for dim in range(1, 21):
        study.run("plain", "plain", [3, 3.1], dataset="a name that takes up all the room", dim=dim)
    drawn = []
    monkeypatch.setattr(Sheet, "finish", lambda sheet, *_: sheet.drawing.axes[0].texts)
    with theme():
        for texts in overview.verdict_grids(judge(study.results()), {}):
            drawn += texts
    assert sum(text.get_text() == "does not beat a Gaussian *" for text in drawn) == 20 * 4
    assert min(text.get_size() for text in drawn) >= 5
