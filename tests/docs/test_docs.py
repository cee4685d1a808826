"""The examples in the docstrings and the pages run, and the reference is complete."""

import doctest
import inspect
import os
import re
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from docs import build_api

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC = dict(build_api.public_objects())


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(python_blocks(page)), "utf-8")
    options = {"cwd": tmp_path, "env": os.environ | {"MPLBACKEND": "Agg"}, "text": True}
    done = subprocess.run([sys.executable, "page.py"], capture_output=True, **options)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstrings_examples_give_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    cluster = nullcontext()
    if ".dask." in name:
        from distributed import Client

        cluster = Client(processes=False, n_workers=1, dashboard_address=None)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    with cluster:
        failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_described(name):
    thing = PUBLIC[name]
    methods = dict(build_api.own_methods(thing)) if inspect.isclass(thing) else {}
    for function in (thing, *methods.values()):
        sections = build_api.sections(function)
        text = sections.get("Parameters") or sections.get("Attributes", "")
        heads = " ".join(re.findall(r"^(\S.*?)(?: : .*)?$", text, re.M))
        wanted = build_api.parameters_of(function).keys() - {"self"}
        assert wanted == set(re.findall(r"\w+", heads)), function


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_reference_is_up_to_date():
    assert (ROOT / "docs/api.md").read_text("utf-8") == build_api.page(), "run make docs"
