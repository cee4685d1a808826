"""What shows only in a real process: imports, pipes and redirections."""

import os
import signal
import subprocess
import sys

import pytest

NEARKIN = [sys.executable, "-m", "nearkin"]


def imports_of(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "nearkin", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in done.stdout
    return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_help_loads_no_heavy_library():
    loaded = imports_of("--help")
    assert "click" in loaded
    assert not loaded & {"numba", "sklearn", "numpy", "pyarrow", "matplotlib"}


def test_predict_loads_only_what_it_needs(classifier, new_pets, write):
    imports_of("predict", classifier, write(new_pets))  # Numba needs more, to compile a kernel.
    loaded = imports_of("predict", classifier, write(new_pets))
    assert "numba" in loaded
    assert not loaded & {"sklearn", "pandas.core", "scipy.special", "matplotlib"}


def test_a_wait_for_the_compiler_is_explained_once(classifier, new_pets, write, tmp_path):
    command = [*NEARKIN, "predict", classifier, write(new_pets[:1])]
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "capture_output": True}
    runs = [subprocess.run(command, check=True, **options) for _ in range(2)]
    assert [done.stderr.count(b"Compiling") for done in runs] == [1, 0]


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


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_predict_on_a_quiet_pipe_and_leaves_no_draft(classifier, tmp_path, number):
    with subprocess.Popen(
        [*NEARKIN, "predict", classifier, "-", "-o", tmp_path / "out.csv"],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        # This returns only once several blocks have been read.
        child.stdin.write(b"height,weight,coat,x\n" + (b"20,4,long," + b"x" * 990 + b"\n") * 10_000)
        child.stdin.flush()
        child.send_signal(number)
        assert child.wait(60) != 0
    assert not list(tmp_path.iterdir())


def test_any_name_prints_to_any_stream(tmp_path):
    (tmp_path / "t.csv").write_text("日本語,b\n1,2\n3,4\n", "utf-8")
    command, env = [*NEARKIN, "describe", tmp_path / "t.csv"], {"PYTHONIOENCODING": "cp1252"}
    assert b"\\u65e5" in subprocess.check_output(command, env=os.environ | env)
