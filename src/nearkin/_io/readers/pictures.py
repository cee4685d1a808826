"""Pictures as rows of pixels from 0 to 255, and made to look like a model's own."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from nearkin._io.limits import MAX_PIXELS, check_bytes
from nearkin._io.readers.arrays import BLOCK_BYTES
from nearkin._io.records import Data, Log
from nearkin._types import Array

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
#: Pictures are drawings on a plain background if this share of their border is at one extreme.
_PLAIN_BORDER = 0.6
#: Marks fainter than this share of the strongest are the paper's grain, and not ink.
_FAINT = 0.25
#: Thin strokes fade as they shrink, and are made up to this many times stronger.
_MAX_GAIN = 2.0
#: What white may be in Pillow's deep modes, other than 16 bits. A file does not say which it is.
_WHITES = {"F": (1, 255, 65_535), "I": (65_535, 2**31 - 1)}
#: Resizing and sharpening leave some shades above white, by less than this factor.
_OVERSHOOT = 2


class PictureStyle:
    """What a model's pictures look like. `examples` gives some as rows, when they are needed."""

    def __init__(self, shape: tuple[int, ...], examples: Callable[[], Array]) -> None:
        self.shape = shape
        self._get_examples = examples

    @cached_property
    def _examples(self) -> Array:
        return np.nan_to_num(self._get_examples()).astype(np.float32).reshape(-1, *self.shape)

    @cached_property
    def _peak(self) -> float:
        return float(self._examples.max())

    @cached_property
    def _paper(self) -> float | None:
        """The shade of the background, if the pictures are grey drawings on a plain one."""
        borders = np.concatenate([_border(picture) for picture in self._examples])
        for shade in (0, self._peak) if len(self.shape) == 2 and self._peak > 0 else ():
            is_paper = abs(self._examples - shade) < 0.1 * self._peak
            if (
                np.mean(abs(borders - shade) < 0.1 * self._peak) > _PLAIN_BORDER
                and not is_paper.all()
            ):
                return shade
        return None

    @cached_property
    def _drawing(self) -> tuple[Array, float]:
        """The height and width that most drawings stay within, and their usual amount of ink."""
        inks = abs(self._examples - (self._paper or 0))
        box = np.quantile([_cropped(ink).shape for ink in inks], 0.75, axis=0)
        return box, float(np.median(inks.sum(axis=(1, 2))))

    def match(self, pixels: Array, log: Log) -> Array:
        """Return a picture in the model's size, range of shades and background."""
        height, width = self.shape[:2]
        is_resized = pixels.shape != self.shape
        if is_resized:
            log.note(f"Scaled pictures to the model's {width} x {height} pixels.")
        if pixels.max() > 2 * self._peak > 0 and self._peak < 32:
            log.note(f"Brought pictures to the model's shades, from 0 to {self._peak:g}.")
            pixels = pixels * np.float32(self._peak / 255)
        if self._paper is not None:
            low = float(pixels.min())
            high = float(pixels.max())
            is_light = np.median(_border(pixels)) > max(low + high, self._peak) / 2
            if is_light != bool(self._paper) and high > low:
                ours = "dark on light" if self._paper else "light on dark"
                log.note(f"Inverted pictures to match the model's, which are {ours}.")
                pixels = max(high, self._peak) - pixels.astype(np.float32)
            if is_resized:
                return self._redrawn(pixels.astype(np.float32))
        return _resized(pixels, height, width) if is_resized else pixels

    def _redrawn(self, pixels: Array) -> Array:
        """Cut a drawing out of its paper, and give it the usual size, place and strength."""
        ink = (pixels - np.median(_border(pixels))) * (-1 if self._paper else 1)
        ink = _cropped(np.where(ink > _FAINT * ink.max(), ink, 0))
        box, usual_ink = self._drawing
        size = np.minimum(box, np.multiply(ink.shape, box.max() / max(ink.shape)))
        # Drawn large and then shrunk, so that it can be centred to a fraction of a pixel.
        ink = _resized(ink, *np.maximum(size * 4, 1).astype(int))
        margins = np.multiply(self.shape, 4) - ink.shape
        ink = _resized(np.pad(ink, [(m // 2, m - m // 2) for m in margins]), *self.shape)
        if ink.any():
            ink = ink * (self._peak / ink.max())
            ink = (ink * np.clip(usual_ink / ink.sum(), 1, _MAX_GAIN)).clip(0, self._peak)
        return abs((self._paper or 0) - ink)


def _border(pixels: Array) -> Array:
    return np.concatenate([pixels[0], pixels[-1], pixels[1:-1, 0], pixels[1:-1, -1]])


def _cropped(ink: Array) -> Array:
    rows, columns = np.nonzero(ink > _FAINT * ink.max())
    return ink[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1] if len(rows) else ink


def _resized(pixels: Array, height: int, width: int) -> Array:
    from PIL import Image

    if pixels.ndim == 3:
        return np.dstack([_resized(band, height, width) for band in np.moveaxis(pixels, 2, 0)])
    picture = Image.fromarray(pixels.astype(np.float32))
    return np.asarray(picture.resize((width, height), Image.Resampling.BOX))


def picture_batches(
    pictures: Mapping[str, Path | BinaryIO],
    labels: list[str] | None,
    style: PictureStyle | None,
    log: Log,
) -> Iterator[Data]:
    """Yield pictures as rows: in a model's `style`, or else as they are, in colour if any is."""
    names = list(pictures)
    shape = style.shape if style else None
    has_colour, whites = _survey(pictures, is_held=style is None)
    is_colour = len(shape) == 3 if shape else has_colour
    rows: list[Array] = []
    for done, name in enumerate(names, 1):
        with _opened(name, pictures[name]) as picture:
            pixels = _pixels(picture, is_colour, whites, log)
        pixels = style.match(pixels, log) if style else pixels
        shape = shape or pixels.shape
        if pixels.shape != shape:
            raise ValueError(
                f'"{name}" is {pixels.shape[1]} x {pixels.shape[0]} pixels, not '
                f"{shape[1]} x {shape[0]}; make all pictures the same size"
            )
        rows.append(pixels.ravel())
        if done == len(names) or len(rows) * pixels.nbytes >= BLOCK_BYTES:
            part = slice(done - len(rows), done)
            yield Data(
                np.stack(rows), image_shape=shape, files=names[part], labels=labels and labels[part]
            )
            rows = []


def _survey(
    pictures: Mapping[str, Path | BinaryIO], *, is_held: bool
) -> tuple[bool, dict[str, float]]:
    """Return whether any picture is in colour, and the white of each deep mode among them."""
    from PIL import Image

    is_colour = False
    n_pixels = 0
    peaks: dict[str, float] = {}
    for name, file in pictures.items():
        with _opened(name, file) as picture:
            is_colour |= Image.getmodebase(picture.mode) != "L"
            n_pixels += picture.width * picture.height
            if picture.mode in _WHITES:
                shades = np.asarray(picture)
                earlier = peaks.get(picture.mode, 0)
                peaks[picture.mode] = float(shades.max(initial=earlier, where=np.isfinite(shades)))
    if is_held:
        size = sum(file.stat().st_size for file in pictures.values() if isinstance(file, Path))
        check_bytes(n_pixels * (3 if is_colour else 1), size, "save the pixels as a .npy file")
    return is_colour, {mode: _white(mode, peak) for mode, peak in peaks.items()}


def _white(mode: str, peak: float) -> float:
    return next((white for white in _WHITES[mode] if peak <= _OVERSHOOT * white), peak)


@contextmanager
def _opened(name: str, file: Path | BinaryIO) -> Iterator["Picture"]:
    from PIL import Image

    try:
        with Image.open(file, formats=_FORMATS) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise ValueError(
                    f'"{name}" is {picture.width} x {picture.height} pixels, past the limit of '
                    f"{MAX_PIXELS:,}; make the pictures smaller"
                )
            yield picture
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f'"{name}" is not a readable picture ({error})') from None


def _pixels(picture: "Picture", is_colour: bool, whites: dict[str, float], log: Log) -> Array:
    from PIL import Image, ImageOps

    if getattr(picture, "is_animated", False) and picture.format != "MPO":
        log.note("Read only the first page or frame of pictures that have several.")
    if picture.getexif():
        # With their bytes at hand, Pillow would write the tags anew, and fail on odd ones.
        picture.info.pop("exif", None)
        ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode[0] in "IF":  # Pillow's conversions would clip these to 256 shades.
        white = whites.get(picture.mode, 65_535)
        shades = (np.asarray(picture, np.float64) * 255 / white).astype(np.float32)
        return np.dstack([shades] * 3) if is_colour else shades
    if picture.has_transparency_data:
        paper = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(paper, picture.convert("RGBA"))
    return np.asarray(picture.convert("RGB" if is_colour else "L"))
