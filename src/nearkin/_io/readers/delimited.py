"""Split separated or space-aligned text into cells, a block at a time."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from nearkin._io.head import looks_like_value
from nearkin._io.layout import HEAD_ROWS, block_of
from nearkin._io.records import Grid, Log, ReadOptions, Row
from nearkin._tables.spelling.loose import fold

#: Characters parsed at once: fewer calls against the memory of a stream.
BLOCK_CHARS = 1 << 22
#: Characters that the separator is guessed from: surer guesses against time on wide tables.
SAMPLE_CHARS = 1 << 16

#: In order of preference. Blanks and "none" are replaced by a character that no file uses.
_SEPARATORS = ("tab", ";", "|", ",", "none", "space", "spaces")
_BLANKS = {"space": r"[ \t]+", "spaces": r"[ \t]{2,}|\t"}
_UNUSED = "\x1f"
_OTHER_FORMATS = (
    r'\s*(<(\?xml|!doctype|html)|%PDF|%%MatrixMarket|(\[\s*)?\{\s*"[^"]*"\s*:|@relation)'
)


@dataclass(frozen=True)
class Dialect:
    """A separator and a quote, spelled as in ReadOptions."""

    separator: str
    quote: str

    @property
    def mark(self) -> str:
        return {"tab": "\t"}.get(
            self.separator, self.separator if len(self.separator) == 1 else _UNUSED
        )

    def rows(self, text: str) -> list[Row]:
        """Split whole lines, however uneven. Quotes that do not pair up are text."""
        text = self._with_marks(text)
        if self.quote not in text or self.quote == "none":
            return [line.split(self.mark) for line in text.split("\n")[:-1]]
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        parts = [text] if self._quotes_pair_up(text).as_py() else re.findall(".*\n", text)
        padded_quote = re.compile(rf"(?m)(^|{re.escape(self.mark)}) +{re.escape(self.quote)}")
        rows: list[Row] = []
        for part, is_quoted in zip(parts, self._quotes_pair_up(parts).to_pylist(), strict=True):
            reader = csv.reader(
                io.StringIO(part),
                delimiter=self.mark,
                quotechar=self.quote,
                quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
                skipinitialspace=bool(padded_quote.search(part)),
            )
            rows += (row or [""] for row in reader)
        return rows

    def block(self, text: str, width: int) -> pa.Table:
        """Split whole lines with Arrow, or where they are not regular, with `rows`."""
        quoted = self.quote != "none" and self.quote in text
        marked = self._with_marks(text)
        if not quoted or self._quotes_pair_up(marked, padding="").as_py():
            names = [str(at) for at in range(width)]
            try:
                return arrow_csv.read_csv(
                    pa.BufferReader(marked.encode()),
                    arrow_csv.ReadOptions(column_names=names),
                    arrow_csv.ParseOptions(
                        delimiter=self.mark,
                        quote_char=quoted and self.quote,
                        newlines_in_values=quoted,
                        ignore_empty_lines=width > 1,
                    ),
                    arrow_csv.ConvertOptions(
                        check_utf8=False, column_types=dict.fromkeys(names, pa.string())
                    ),
                )
            except pa.ArrowInvalid:
                pass
        return block_of([row for row in self.rows(text) if row != [""] or width == 1], width)

    def _quotes_pair_up(self, text: str | list[str], padding: str = " *") -> Any:
        """Whether each quote that opens a cell closes it. If not, the libraries merge rows."""
        q, m = (rf"\x{{{ord(character):x}}}" for character in (self.quote, self.mark))
        cell = rf"{padding}{q}(?:[^{q}]|{q}{q})*{q}{padding}| *(?:[^ {q}{m}\n][^{m}\n]*)?"
        strings = pa.scalar(text) if isinstance(text, str) else pa.array(text)
        return pc.match_substring_regex(strings, rf"^(?:(?:{cell})[{m}\n])*$")

    def _with_marks(self, text: str) -> str:
        if self.separator not in _BLANKS:
            return text
        blanks = _BLANKS[self.separator]
        trimmed = pc.replace_substring_regex(text, r"(?m)^[ \t]+|[ \t]+$", "")
        if self.quote == "none" or self.quote not in text:
            return pc.replace_substring_regex(trimmed, blanks, _UNUSED).as_py()
        quote = re.escape(self.quote)
        quoted = rf"(?<!\S){quote}[^{quote}\n]*{quote}"
        return re.sub(rf"({quoted})|{blanks}", lambda found: found[1] or _UNUSED, trimmed.as_py())


def delimited_grid(text: TextIO, options: ReadOptions, log: Log, prose: str | None = None) -> Grid:
    """Return the cells of a text file, guessing its separator if need be.

    `prose` names a column of text, if that is all that is wanted of the file.
    """
    quote = options.quote or '"'
    if len(quote) != 1 and quote != "none":
        raise ValueError("--quote takes one character, or none")
    skipped = options.skip_rows or 0
    start = "".join(islice(text, HEAD_ROWS + skipped))
    start = _finish_row(start.removeprefix("\ufeff"), text, quote)
    if re.match(_OTHER_FORMATS, start, re.I):
        raise ValueError(
            "this is not a table of text but HTML, XML, PDF, Matrix Market, or JSON or ARFF that "
            "is not in UTF-8; save it as CSV"
        )
    separator = {"\t": "tab", r"\t": "tab", " ": "space"}.get(
        options.separator or "", options.separator
    )
    if separator is None:
        separator = _guess_separator(start.split("\n", skipped)[-1], quote)
        if prose is not None and separator != "tab":
            rows = [] if separator in _BLANKS else Dialect(separator, quote).rows(start)
            separator = separator if _is_table(rows, prose) else "none"
        log.guesses["separator"] = separator
    elif separator not in _SEPARATORS and not (len(separator) == 1 and separator.isascii()):
        raise ValueError("--separator takes one ASCII character, tab, space, spaces or none")
    dialect = Dialect(separator, quote)

    def rest(width: int) -> Iterator[pa.Table]:
        while chunk := text.read(BLOCK_CHARS):
            yield dialect.block(_finish_row(chunk + text.readline(), text, quote), width)

    return Grid(dialect.rows(start), rest)


def _is_table(rows: list[Row], name: str) -> bool:
    """Whether rows were cut at a real separator, and not at the punctuation of sentences."""
    rows = [row for row in rows if row != [""]]
    naming = [row for row in rows if fold(name) in map(fold, row)]
    if naming:
        return len(naming[0]) > 1
    is_even = len(set(map(len, rows))) == 1
    return is_even and (len(rows) > 4 or not any(c[:1] == " " for row in rows for c in row))


def _finish_row(start: str, text: TextIO, quote: str) -> str:
    """Read on to the end of a quoted cell that holds line breaks."""
    lines = [start]
    size = 0
    is_open = quote != "none" and quote in start and start.count(quote) % 2
    while is_open and size < BLOCK_CHARS and (line := text.readline()):
        lines.append(line)
        size += len(line)
        is_open = line.count(quote) % 2 == 0
    whole = "".join(lines).replace("\0", "").removesuffix("\x1a")
    return whole if whole.endswith("\n") else whole + "\n"


def _guess_separator(text: str, quote: str) -> str:
    """Return the separator that gives the most lines one width, and then the most numbers."""
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("# ")]
    count = max(8, SAMPLE_CHARS * len(lines) // max(len(text), 1))
    sample = "".join(line + "\n" for line in lines[:count])
    scores = {name: _score(Dialect(name, quote), sample) for name in _SEPARATORS}
    return max(scores, key=scores.__getitem__)


def _score(dialect: Dialect, sample: str) -> tuple[float, float]:
    rows = dialect.rows(sample)
    if dialect.separator == "none":
        split = re.compile(r"[,;|\t]| [-+.]?\d|\d ")
        rows = [row for row in rows if looks_like_value(row[0]) or not split.search(row[0])]
        even = rows
    else:
        widths = Counter(len(row) for row in rows if len(row) > 1).most_common(1)
        even = [row for row in rows if widths and len(row) == widths[0][0]]
    if not even:
        return 0, float(dialect.separator == "none")
    cells = [cell for row in (even[1:] or even)[-20:] for cell in row[:50]]
    values = sum(map(looks_like_value, cells)) / len(cells)
    # Prose has blanks too, so without numbers they count for less than a real separator.
    is_weak = dialect.mark == _UNUSED and values < 0.7
    n_lines = len(even) + sum(cell.count("\n") for row in even for cell in row)
    return n_lines * (0.3 if is_weak else 1), values
