import shutil
import subprocess
import sys
from pathlib import Path

from reflowbench import transport
from reflowbench.transport.warmup import warm_up

AFTER_WARM_UP = """
import sys
import numpy as np
from numba.core import event
from reflowbench.transport import assignment, entropic, stable, warmup

with event.install_recorder("numba:compile") as compilations:
    warmup.warm_up()
    for dtype in ("f4", "f8"):
        x = np.random.default_rng(0).normal(size=(2, 9, 6)).astype(dtype)[:, :, ::2]
        assignment.assign(x, x, stacked=True)
        assignment.assign(x[0], x[1], condition=np.arange(9) % 2)
        stable.stable_match(x[0], x[1])
        entropic.sinkhorn(x, x, 1, a=np.arange(9), stacked=True).draw(np.zeros((2, 9), dtype))
print(len(compilations.buffer), *{"torch", "ot", "scipy.optimize"} & set(sys.modules))
"""
KERNEL = """
from jit import kernel
from family.other import value

@kernel
def read():
    return value()

print(read())
"""
HELPER = "from jit import inline\n\n@inline\ndef value():\n    return {}\n"


def run(*arguments, **options):
    command = [sys.executable, "-B", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def small_package(folder, value):
    shutil.copy(Path(transport.__file__).with_name("jit.py"), folder)
    (folder / "family").mkdir(exist_ok=True)
    (folder / "family" / "other.py").write_text(HELPER.format(value))
    if not (folder / "main.py").exists():
        (folder / "main.py").write_text(KERNEL)
    return folder / "main.py"


def test_a_later_process_compiles_nothing_and_imports_no_peer():
    warm_up()
    assert run("-c", AFTER_WARM_UP) == "0\n"


def test_a_changed_helper_is_compiled_again(tmp_path):
    assert run(small_package(tmp_path, 1), env={}) == "1\n"
    assert list(tmp_path.glob("__pycache__/*.nbi"))
    assert run(small_package(tmp_path, 2), env={}) == "2\n"


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # a file where a folder is needed stops root too
    assert run(small_package(tmp_path, 3), env={"HOME": str(blocked)}) == "3\n"
