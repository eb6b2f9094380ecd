import logging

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
