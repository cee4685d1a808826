"""Real one-line texts and their sentence embeddings, made once and cached outside the repository.

The texts are lines of prose from the docstrings and comments of the installed Python packages, so
they differ a little from one installation to the next. ``python -m benchmarks.sentences`` fills the
cache, which takes some minutes and downloads a 23 MB model from the Hugging Face hub.
"""

import re
import sysconfig
from pathlib import Path

import numpy as np

from benchmarks.measure import Skipped
from nearkin._types import Array

CACHE = Path.home() / ".cache" / "nearkin-benchmarks"
MODEL, WEIGHTS = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
N_TEXTS = 105_000
_PROSE = re.compile(r'^[ #"]*([A-Za-z][a-z]*(?:,? [A-Za-z][a-z]*){3,11})\.?"*$', re.MULTILINE)
_BATCH = 128


def texts() -> list[str]:
    """Return distinct lines of 4 to 12 words, in a seeded random order."""
    if not (path := CACHE / "texts.txt").exists():
        folders = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib")}
        sources = (file.read_text("latin-1") for at in folders for file in at.rglob("*.py"))
        lines = sorted({line for source in sources for line in _PROSE.findall(source)})
        if len(lines) < N_TEXTS:
            raise Skipped(f"the installed packages hold only {len(lines)} lines of prose")
        chosen = np.random.default_rng(0).permutation(len(lines))[:N_TEXTS]
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines[at] for at in chosen))
    return path.read_text().splitlines()


def embeddings() -> Array:
    """Return the mean of MiniLM's token vectors for each text: 384 columns, not of unit length."""
    if not (path := CACHE / "embeddings.npy").exists():
        raise Skipped("needs embeddings: run python -m benchmarks.sentences once")
    return np.load(path)


def main() -> None:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    tokens = [np.trim_zeros(tokenizer.encode(text).ids) for text in texts()]  # 0 is padding
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, WEIGHTS), options)
    lengths, vectors = np.array(list(map(len, tokens))), np.empty((len(tokens), 384), np.float32)
    for length in np.unique(lengths):  # texts of one length need no padding
        alike = np.flatnonzero(lengths == length)
        for batch in np.array_split(alike, len(alike) // _BATCH + 1):
            ids = np.array([tokens[at] for at in batch])
            given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors[batch] = model.run(None, given)[0].mean(axis=1)
    np.save(CACHE / "embeddings.npy", vectors)


if __name__ == "__main__":
    main()
