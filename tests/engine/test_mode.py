"""The mode comes back after a block, whatever happens in it."""

import contextvars
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu.compiler.stable import safe_spellings
from tinygrad_edu.tensor.mode import Mode, current_mode, switched


@pytest.mark.parametrize("block", [tg.no_grad, safe_spellings, lambda: switched(in_rule=True)])
def test_a_block_whose_exit_was_interrupted_does_not_bring_back_a_stale_mode(block):
    def interrupted():
        before = np.geterr()
        with switched(warns=False), np.errstate(all="raise"):
            inner = block()
            inner.__enter__()  # and Ctrl-C lands as __exit__ begins
        del inner  # the traceback is let go
        gc.collect()
        assert (current_mode(), np.geterr()) == (Mode(), before)

    contextvars.Context().run(interrupted)


def test_no_grad_can_be_entered_again_from_inside():
    w, block = tg.Tensor(2.0, requires_grad=True), tg.no_grad()

    @block
    def power(n):
        return (power(n - 1) if n > 1 else 1) * w

    with block, block:
        assert not (w * w).requires_grad
    assert (power(3).item(), power(3).requires_grad, power.__name__) == (8, False, "power")
    assert (w * w).requires_grad


def test_threads_can_share_a_decorated_function():
    w, all_inside = tg.Tensor(2.0, requires_grad=True), threading.Barrier(4, timeout=30)

    @tg.no_grad()
    def square():
        all_inside.wait()
        return w * w

    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda _: (square().requires_grad, (w * w).requires_grad), range(4))
    assert list(found) == [(False, True)] * 4
