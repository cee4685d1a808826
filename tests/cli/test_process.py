"""What shows only in a real process: imports, pipes and redirections."""

import subprocess
import sys

NEARKIN = [sys.executable, "-m", "nearkin"]


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "nearkin", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "predict" in done.stdout
    assert "click" in loaded
    assert not loaded & {"numba", "sklearn", "numpy", "pyarrow", "matplotlib"}


def test_predict_works_in_a_pipe(classifier, new_pets):
    text = new_pets.to_csv(index=False)
    command = [*NEARKIN, "predict", classifier, "-"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["prediction", *new_pets.kind]


def test_a_reader_that_leaves_early_causes_no_traceback(classifier, new_pets, write):
    command = [
        *NEARKIN,
        "predict",
        classifier,
        write(new_pets.sample(5_000, replace=True)),
        "--explain",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.stdout.readline().startswith(b"prediction")
        child.stdout.close()
        assert b"Error" not in child.stderr.read()


def test_a_file_given_on_standard_input_is_not_overwritten(classifier, new_pets, write):
    path = write(new_pets)
    with open(path) as file:
        command = [*NEARKIN, "predict", classifier, "-", "-o", path]
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert done.returncode == 1
    assert "is an input" in done.stderr
