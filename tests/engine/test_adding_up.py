"""Random schedules of backward passes, updates and resets, beside a plain model of each rule."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_edu as tg

NAMES = "abc"
some = st.sets(st.sampled_from(NAMES), min_size=1).map(sorted)
passes = st.tuples(st.just("backward"), some)
updates = st.tuples(st.sampled_from(["step", "subtract", "data", "element"]), some)
resets = st.tuples(st.sampled_from(["zero_grad", "none", "zero_", "slice", "set"]), some)


def act(action, w, weight):
    match action:
        case "step" if w.grad is not None:
            tg.optim.SGD([w], lr=0.125).step()
        case "subtract" | "step":
            w -= 1
        case "data":
            w.data[0] -= 1
        case "element":
            w[0] -= 1
        case "zero_" if w.grad is not None:
            w.grad.zero_()
        case "slice" if w.grad is not None:
            w.grad[:] = 0
        case "set":
            w.grad = [weight]
        case "zero_grad":
            tg.optim.SGD([w], lr=1).zero_grad()
        case _:
            w.grad = None


def gradients(schedule):
    """After each backward pass, the gradients of its parameters. Pass i has slope 2**i."""
    parameters = {name: tg.Tensor([0.0], requires_grad=True) for name in NAMES}
    for i, (action, names) in enumerate(schedule):
        if action == "backward":
            (sum(parameters[name] for name in names) * 2.0**i).backward()
            yield [parameters[name].grad.item() for name in names]
        else:
            for name in names:
                act(action, parameters[name], 2.0**i)


def as_in_pytorch(schedule):
    """Gradients add up until they are reset, or spent by their own parameter's update."""
    grad = dict.fromkeys(NAMES, 0.0)
    for i, (action, names) in enumerate(schedule):
        for name in names:
            grad[name] = {"backward": grad[name] + 2.0**i, "set": 2.0**i}.get(action, 0.0)
        if action == "backward":
            yield [grad[name] for name in names]


def starting_afresh(schedule):
    """An update starts afresh every parameter that passes have linked to the updated one."""
    grad, linked = dict.fromkeys(NAMES, 0.0), {name: {name} for name in NAMES}
    for i, (action, names) in enumerate(schedule):
        group = set().union(*[linked[name] for name in names])
        if action == "backward":
            linked |= dict.fromkeys(group, group)
            grad |= {name: grad[name] + 2.0**i for name in names}
            yield [grad[name] for name in names]
        else:
            linked |= {name: {name} for name in group}
            grad |= dict.fromkeys(group, 0.0)


@settings(max_examples=10 * settings().max_examples)
@given(st.lists(passes | updates | resets, max_size=14))
def test_a_program_that_resets_its_gradients_gets_pytorchs(schedule):
    schedule = [("zero_grad", NAMES), *schedule]
    assert list(gradients(schedule)) == list(as_in_pytorch(schedule))


@settings(max_examples=10 * settings().max_examples)
@given(st.lists(passes | updates, max_size=14))
def test_a_program_that_never_does_starts_afresh_after_an_update(schedule):
    assert list(gradients(schedule)) == list(starting_afresh(schedule))


def test_resetting_one_parameter_of_a_pass_is_enough():
    w, x = tg.Tensor(1.0, requires_grad=True), tg.Tensor(1.0, requires_grad=True)
    x.grad = None
    for _ in range(2):
        (w * x).backward()
        x.data += 0.5 * np.sign(x.grad)
    assert (w.grad, x.grad) == (2.5, 1)
