"""Folders and arrays of pictures, as people have them."""

import tracemalloc

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import reflowbench as rb
from reflowbench.dataio.images import ImageShape
from reflowbench.dataio.pictures import read_folder, resized
from reflowbench.dataio.write import write_samples
from reflowbench.errors import InputError


def random_pixels(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def save(folder, pictures, start=0):
    folder.mkdir(parents=True, exist_ok=True)
    for i, picture in enumerate(pictures, start):
        Image.fromarray(picture).save(folder / f"{i:03}.png")
    return folder


@pytest.mark.parametrize("shape", [(12, 10), (12, 10, 3), (3, 12, 10), (12, 10, 1)])
def test_every_layout_gives_channels_first_and_back(shape):
    x = np.arange(2 * np.prod(shape)).reshape(2, *shape)
    expected = {2: x[:, None], 3: x if shape[0] == 3 else np.moveaxis(x, -1, 1)}[len(shape)]
    image = ImageShape.of(shape)
    for flat in (x.reshape(2, -1), torch.from_numpy(x).flatten(1)):
        assert np.array_equal(image.unflatten(flat), expected)
        assert np.array_equal(image.flatten(image.unflatten(flat)), flat)


def test_a_folder_gives_what_its_array_gives(tmp_path):
    pixels = random_pixels(60, 12, 10, 3)
    folder = save(tmp_path / "p", pixels[::-1])
    (folder / "notes.txt").write_text("no picture")
    (folder / "._000.png").write_bytes(b"a resource fork")
    save(folder / "results" / "figures", random_pixels(1, 5, 5))
    (folder / "results" / ".results.json").write_text("{}")
    ours, theirs = rb.data(folder), rb.data(pixels)
    assert torch.equal(ours.splits[1].rows()[:], theirs.splits[1].rows()[:])
    assert ours.image_shape() == (12, 10, 3)
    assert any("1 other file(s): notes.txt" in note for note in ours.notes())
    restored = ours.restore(ours.splits[1].rows()[:]).numpy().astype(np.uint8)
    assert sorted(x.tobytes() for x in restored) == sorted(x.tobytes() for x in pixels)


def test_every_way_of_saving_a_picture_gives_that_picture(tmp_path):
    grey = random_pixels(12, 10)
    colour = np.dstack([grey] * 3)
    Image.fromarray(colour).save(tmp_path / "a.png")
    Image.fromarray(grey).save(tmp_path / "b.PNG")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "c.png")
    Image.fromarray(colour).convert("RGBA").save(tmp_path / "d.png")
    Image.fromarray(grey).convert("P").save(tmp_path / "e.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(colour)).save(tmp_path / "f.png", exif=exif)
    hidden = np.dstack([colour, np.zeros_like(grey)])
    Image.fromarray(hidden).save(tmp_path / "g.png")
    read = read_folder(tmp_path, None)
    assert [np.array_equal(x, colour) for x in read.pixels] == [True] * 6 + [False]
    assert (read.pixels[6] == 255).all()
    for said in ("1 turned upright", "2 laid on white", "2 made colour", "1 cut from 16 bits"):
        assert said in read.notes[0]


def test_pictures_that_all_have_16_bits_keep_them(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 4096, (3, 9, 9), dtype=np.uint16)
    assert np.array_equal(read_folder(save(tmp_path, pixels), None).pixels, pixels)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("int16", (9, 7)), ("int32", (9, 7)), ("float32", (9, 7)), ("uint16", (9, 7, 3))],
)
def test_deep_pictures_keep_their_values_and_every_page_is_read(dtype, shape, tmp_path):
    most = 2**31 if dtype == "int32" else 2**15
    pixels = np.random.default_rng(0).integers(-most, most, (5, *shape)).astype(dtype)
    colours = "rgb" if len(shape) == 3 else "minisblack"
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric=colours, compression="lzw")
    np.testing.assert_array_equal(read_folder(tmp_path, None).pixels, pixels, strict=True)
    if dtype == "uint16":
        (tmp_path / "b.png").write_bytes(imagecodecs.png_encode(pixels[0]))
        assert np.array_equal(read_folder(tmp_path, None).pixels[-1], pixels[0])


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (3, 2), (8, 3)])
def test_a_rotated_tiff_is_upright(dtype, orientation, turns, tmp_path):
    pixels = random_pixels(2, 12, 7).astype(dtype)
    tag = (0x0112, "H", 1, orientation, False)
    tifffile.imwrite(tmp_path / "a.tif", np.rot90(pixels, turns, (1, 2)), extratags=[tag])
    assert np.array_equal(read_folder(tmp_path, None).pixels, pixels)


def test_other_formats_are_read_and_a_huge_picture_is_refused_plainly(tmp_path, monkeypatch):
    for ending in ("gif", "pgm", "avif"):
        Image.new("L", (16, 16), 90).save(tmp_path / f"a.{ending}")
    pixels = read_folder(tmp_path, None).pixels
    assert (len(pixels), pixels.mean()) == (3, pytest.approx(90, abs=1))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(InputError, match="Scale it down"):
        read_folder(tmp_path, None)


def test_one_odd_file_sets_no_size(tmp_path):
    for i, side in enumerate((1, 90, 100, 110)):
        save(tmp_path, random_pixels(1, side, side), i)
    assert read_folder(tmp_path, None).pixels.shape == (4, 32, 32)


def test_samples_that_were_written_into_the_folder_are_left_out(tmp_path):
    data = rb.data(save(tmp_path, random_pixels(60, 9, 9)))
    write_samples(tmp_path / "generated", random_pixels(5, 9, 9), data.codec())
    assert len(read_folder(tmp_path, None).pixels) == 60
    assert len(read_folder(tmp_path / "generated", None).pixels) == 5


def test_numbered_subfolders_are_classes(tmp_path):
    for i in range(25):
        save(tmp_path / f"{i:03}", random_pixels(4, 4, 4, seed=i))
    assert rb.data(tmp_path, condition="folder").classes() == tuple(f"{i:03}" for i in range(25))


def test_mixed_sizes_are_cropped_to_the_centre_and_scaled(tmp_path):
    wide = np.full((100, 300), 255, np.uint8)
    wide[:, 90:210] = 40
    Image.fromarray(wide).save(tmp_path / "wide.jpg", quality=100)
    save(tmp_path, np.full((2, 200, 200), 40, np.uint8))
    for size, side in ((None, 32), (20, 20)):
        read = read_folder(tmp_path, size)
        assert read.pixels.shape == (3, side, side)
        assert abs(read.pixels.astype(int) - 40).max() <= 2
        assert f"{side} × {side} pixels; 3 cropped" in read.notes[0]


@pytest.mark.parametrize("shape", [(16, 16), (16, 16, 3), (3, 16, 16)])
def test_size_scales_an_array_in_its_own_layout(shape):
    image = ImageShape.of(shape)
    levels = np.arange(2 * image.channels).reshape(2, -1, 1, 1) * 20 + np.zeros((16, 16))
    small = resized(image.flatten(levels).reshape(2, *shape).astype(np.uint8), 10)
    assert small.shape[1:] == tuple(10 if side == 16 else side for side in shape)
    assert np.array_equal(ImageShape.of(small.shape[1:]).unflatten(small), levels[..., :10, :10])
    assert rb.data(random_pixels(60, *shape), size=10).dimension == 100 * image.channels


def test_subfolders_are_classes_only_when_asked(tmp_path):
    save(tmp_path / "dark", random_pixels(40, 9, 9) // 2)
    save(tmp_path / "light" / "deeper", 128 + random_pixels(40, 9, 9, seed=1) // 2)
    assert rb.data(tmp_path).classes() == ()
    data = rb.data(tmp_path, condition="folder")
    rows = data.splits[1]["train"][:]
    assert data.classes() == ("dark", "light")
    assert torch.equal(data.restore(rows.points).flatten(1).mean(1) > 128, rows.condition == 1)
    save(tmp_path, random_pixels(1, 9, 9))
    with pytest.raises(InputError, match=r"000\.png lie\(s\) in no subfolder"):
        rb.data(tmp_path, condition="folder").notes()
    with pytest.raises(InputError, match="no column label"):
        rb.data(tmp_path, condition="label").notes()


@pytest.mark.parametrize("kept", [0, 20, 200])
def test_a_damaged_file_is_named(kept, tmp_path):
    save(tmp_path, random_pixels(3, 16, 16))
    (tmp_path / "001.png").write_bytes((tmp_path / "001.png").read_bytes()[:kept])
    with pytest.raises(InputError, match=r"001\.png cannot be read as a picture"):
        read_folder(tmp_path, None)


def test_what_holds_no_pictures_is_refused(tmp_path):
    with pytest.raises(InputError, match="no pictures"):
        rb.data(tmp_path).notes()
    with pytest.raises(InputError, match="size applies to pictures"):
        rb.data(random_pixels(60, 4), size=8).notes()


def test_pixels_stay_bytes():
    pixels = random_pixels(20000, 32, 32, 3)
    tracemalloc.start()
    data = rb.data(pixels)
    data.target(64, torch.Generator())
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1.2 * pixels.nbytes
    assert peak < 4.5 * pixels.nbytes
