"""A small table of pets, models trained on it, and a way to run commands in this process."""

import io
import json
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from nearkin.cli import main

QUICK = "-k 5 --metric euclidean --weights uniform --scaling standard --column-weights none"


class Nearkin:
    """Runs a command line in which each {} stands for one of the arguments after it."""

    def invoke(self, line, *paths, input=None):
        line = line.replace("QUICK", QUICK).format(*(shlex.quote(str(path)) for path in paths))
        return CliRunner().invoke(main, shlex.split(line), input=input, catch_exceptions=False)

    def __call__(self, line, *paths, input=None):
        result = self.invoke(line, *paths, input=input)
        assert result.exit_code == 0, result.stderr
        return result

    def json(self, line, *paths):
        return json.loads(self(f"{line} --json", *paths).stdout)

    def table(self, line, *paths, **reading):
        return pd.read_csv(io.StringIO(self(line, *paths).stdout), **reading)

    def error(self, line, *paths):
        result = self.invoke(line, *paths)
        assert result.exit_code != 0
        assert result.stdout == ""
        assert result.stderr.splitlines()[-1].startswith("Error: ")
        assert "Usage" not in result.stderr
        return result.stderr.splitlines()[-1]


def make_pets(n_rows, seed):
    rng = np.random.default_rng(seed)
    kind = rng.integers(0, 3, n_rows)
    height = rng.normal(20 + 15 * kind, 2).round(2)
    return pd.DataFrame(
        {
            "tag": [f"{seed}{row:04d}" for row in range(n_rows)],
            "height": height,
            "weight": rng.normal(4 + 6 * kind, 1).round(2),
            "coat": rng.choice(["short", "long"], n_rows),
            "price": (10 * height + rng.normal(0, 5, n_rows)).round(1),
            "kind": np.array(["007", "cat", "dog"])[kind],
        }
    )


@pytest.fixture(scope="session")
def nearkin():
    return Nearkin()


@pytest.fixture
def pets():
    return make_pets(150, seed=0)


@pytest.fixture
def new_pets():
    return make_pets(40, seed=1)


@pytest.fixture
def write(tmp_path):
    def write(frame, name="data.csv", **options):
        frame.to_csv(tmp_path / name, index=False, **options)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def pets_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("pets") / "pets.csv"
    make_pets(150, seed=0).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def classifier(nearkin, pets_file):
    path = pets_file.with_name("kind.nearkin")
    nearkin("train {} --target kind --id tag --ignore price QUICK --model {}", pets_file, path)
    return path


@pytest.fixture(scope="session")
def regressor(nearkin, pets_file):
    path = pets_file.with_name("price.nearkin")
    nearkin("train {} --target price --ignore tag,kind QUICK --model {}", pets_file, path)
    return path
