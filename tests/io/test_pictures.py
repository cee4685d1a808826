import os
import struct

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_digits

from nearkin import KNeighborsClassifier
from nearkin._io.read import joined, read, read_batches
from nearkin._io.readers.pictures import PictureStyle
from nearkin._io.records import ReadOptions

RAMP = np.arange(64).reshape(8, 8)
DIGITS = load_digits()


def as_digits(path):
    style = PictureStyle((8, 8), lambda: DIGITS.data[::9])
    return joined(read_batches(path, ReadOptions(), None, style=style))


@pytest.mark.parametrize(
    ("name", "ramp"),
    [
        ("a.pgm", (RAMP * 1000 + 300).astype(np.int32)),
        ("a.tif", (RAMP * 1000 + 300).astype(np.int32)),
        ("a.tif", (RAMP / 64).astype(np.float32)),
        ("a.tif", (RAMP * 4).astype(np.float32)),
        ("a.tif", (RAMP << 24).astype(np.int32)),
        ("a.png", (RAMP * 3).astype(np.uint16)),
    ],
)
def test_deep_pictures_keep_every_shade(tmp_path, name, ramp):
    Image.fromarray(ramp).save(tmp_path / name)
    (pixels,) = read(tmp_path).values
    assert (np.diff(pixels) > 0).all() and pixels.max() <= 255


def test_deep_pictures_share_one_scale(tmp_path):
    for name, shade in (("dark.tif", 0.5), ("light.tif", 200)):
        Image.new("F", (1, 1), shade).save(tmp_path / name)
    assert read(tmp_path).values.tolist() == [[0.5], [200]]
    style = PictureStyle((1, 1), lambda: np.array([[100], [200]]))
    new = joined(read_batches(tmp_path, ReadOptions(), None, style=style))
    assert new.values.tolist() == [[0.5], [200]]


def test_a_shade_just_above_white_does_not_darken_the_rest(tmp_path):
    Image.fromarray(np.array([[0.2, 1.02]], np.float32)).save(tmp_path / "a.tif")
    np.testing.assert_allclose(read(tmp_path).values, [[51, 260.1]], rtol=1e-6)


def test_a_turned_photo_with_an_odd_tag(tmp_path):
    turned = struct.pack("<HHIHH", 274, 3, 1, 6, 0)
    resolution_as_text = struct.pack("<HHI4s", 282, 2, 3, b"72")
    tags = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + turned + resolution_as_text + bytes(4)
    Image.new("L", (8, 4)).save(tmp_path / "a.jpg", exif=tags)
    assert read(tmp_path).image_shape == (8, 4)


def test_nested_subfolders_are_pointed_out(tmp_path):
    for name in ("test/cat", "train/cat", "train/dog"):
        (tmp_path / name).mkdir(parents=True)
        Image.new("L", (2, 2)).save(tmp_path / name / "_DSC1.png")
    assert 'nested: took "test" for a class, and not "cat"' in read(tmp_path).notes[0]
    data = read(tmp_path / "train")
    assert (data.labels, data.notes) == (["cat", "dog"], [])


def test_extra_pages_are_pointed_out(tmp_path):
    first, second = (Image.new("L", (2, 2), shade) for shade in (1, 2))
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second])
    assert "only the first page" in read(tmp_path).notes[0]


def test_a_name_in_another_encoding(tmp_path):
    try:
        (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    except (OSError, UnicodeError):
        pytest.skip("this file system takes only Unicode names")
    Image.new("L", (2, 2)).save(folder / "a.png")
    assert read(tmp_path).labels == ["caf\\xe9"]


@pytest.mark.parametrize(
    ("paper", "ink"), [("white", "black"), ("wheat", "navy"), ("black", "white")]
)
def test_digits_of_ones_own_are_recognised(tmp_path, paper, ink):
    for digit in range(10):
        picture = Image.new("RGB", (200, 150), paper)
        ImageDraw.Draw(picture).text((30, 20), str(digit), ink, ImageFont.load_default(90))
        picture.save(tmp_path / f"{digit}.png")
    data = as_digits(tmp_path)
    answers = KNeighborsClassifier().fit(DIGITS.data, DIGITS.target).predict(data.values)
    assert (answers == np.arange(10)).sum() >= 8  # The model has seen only handwriting.
    assert "Scaled" in data.notes[0]
    assert any("Inverted" in note for note in data.notes) == (paper != "black")


def test_a_picture_like_the_models_own_is_left_alone(tmp_path):
    Image.fromarray(DIGITS.images[3].astype(np.uint8)).save(tmp_path / "a.png")
    data = as_digits(tmp_path)
    assert (data.values.tolist(), data.notes) == ([DIGITS.data[3].tolist()], [])
