import logging
import shutil
import subprocess
import sys

import numba

from outskirts.core import compiled


def test_only_our_own_compilation_is_announced_and_only_once(caplog):
    def compile_in(module):
        function = eval("lambda x: x + 1", {"__name__": module})
        assert numba.njit(function)(1) == 2

    notice = numba.core.event.install_listener("numba:compile", compiled._Notice())
    with caplog.at_level(logging.INFO, "outskirts"), notice:
        compile_in(None)  # as from sympy.lambdify
        compile_in("a_users_script")
        assert not caplog.records
        compile_in("outskirts.kernel")
        announced = len(caplog.records)
        compile_in("outskirts.kernel")
    assert 0 < announced == len(caplog.records)


def test_the_cache_does_not_outlive_a_change_to_what_a_kernel_imports(tmp_path):
    shutil.copy(compiled.__file__, tmp_path / "options.py")
    (tmp_path / "simd.py").touch()
    (tmp_path / "lanes.py").write_text("LANES = 8")
    (tmp_path / "kernel.py").write_text(
        "from options import compiled\nfrom lanes import LANES\n"
        "@compiled\ndef f(): return LANES\nprint(f(), len(f.stats.cache_hits))"
    )

    def run():
        return subprocess.check_output([sys.executable, "-B", tmp_path / "kernel.py"]).split()

    assert (run(), run()) == ([b"8", b"0"], [b"8", b"1"])
    (tmp_path / "lanes.py").write_text("LANES = 4")
    assert run() == [b"4", b"0"]
    for shared in "options.py", "simd.py":
        with (tmp_path / shared).open("a") as file:
            file.write("_FAST_MATH = set()")
        assert run() == [b"4", b"0"]
