"""Saying why a gradient cannot pass, and what to write instead.

Python and NumPy ask a Tensor for its plain values in many situations, and do not say which. The
line of code that is running does.
"""

import dis
from types import FrameType

ON_PURPOSE = "to read the values on purpose, write t.item(), t.numpy() or t.detach()"
DROP_IN = "write `import tinygrad_edu.numpy as np`"

# By the library that asks, or the function in it.
LIBRARIES = {
    "logsumexp": "scipy's logsumexp works on plain arrays: write tg.logsumexp",
    "softmax": "scipy's softmax works on plain arrays: write tg.softmax",
    "log_softmax": "scipy's log_softmax works on plain arrays: write tg.log_softmax",
    "_vectorize_call": "np.vectorize hands over plain numbers: leave it out, and write the "
    "function for whole arrays, with np.exp and np.where",
    "scipy.linalg": "scipy.linalg works on plain arrays: use np.linalg",
    "scipy": "scipy works on plain arrays: write the formula with NumPy's functions, or give it a "
    "rule with tg.primitive",
    "matplotlib": "matplotlib draws plain numbers: collect loss.item() in your list, or plot "
    "t.numpy()",
    "pandas": "pandas holds plain numbers: write np.asarray(X) @ w for df @ w or df.dot(w), or "
    "store t.numpy()",
    "numpy.matrixlib": "np.matrix holds plain numbers: keep to arrays, and write @ for each "
    "matrix product",
    "sklearn": "scikit-learn works on plain arrays: take a loss from tg.losses, or pass t.numpy()",
}
WRITE = (
    "a Tensor cannot be written into a plain array. Make the array a Tensor of floats first, with "
    "tg.Tensor(np.zeros(n)) or tg.Tensor(X). Inside tg.grad or tg.minimize, np.zeros from "
    "tinygrad_edu.numpy does that for you"
)
DOT = f"this array's .dot cannot take a Tensor: write X @ w, or {DROP_IN} before you make X"
NUMBER = f"write np.sin(t) instead of math.sin(t), and leave out float(); {ON_PURPOSE}"
LIST = (
    f"NumPy cannot look inside a list, or convert a Tensor: {DROP_IN}, or np.stack([w, v]) for "
    "np.array([w, v]). A list of numbers that is differentiated becomes a list of Tensors: pass "
    f"np.array([...]) instead; {ON_PURPOSE}"
)
PLAIN_ONLY = (
    "this function works on plain arrays only: write the step with other functions, such as "
    "t + np.random.normal(size=t.shape), or pass t.detach() if it needs no gradient"
)
CONVERSION = "it holds floats already: leave the conversion out, or write t.astype(np.float32)"

# By what the user's own line is doing.
ACTIONS = {"store": WRITE, "dot": DOT, "int": f"write t.astype(int); {ON_PURPOSE}"}
ACTIONS |= dict.fromkeys(["float64", "float32", "double", "longdouble"], CONVERSION)
PASSING_THROUGH = {"numpy", "scipy", "matplotlib", "pandas", "sklearn", "tinygrad_edu"}


def lost_gradient(what: str, asking: FrameType) -> TypeError:
    """The error for turning a tracked Tensor into `what`, for the code that is `asking`."""
    cause = NUMBER if "number" in what else LIST
    *inside, users = _up_to_the_user(asking)
    if any(_module(frame) == "tinygrad_edu.numpy" for frame in inside):
        cause = PLAIN_ONLY
    cause = ACTIONS.get(_doing(users), cause)
    for frame in inside:  # the outermost is the one that the user called
        name, module = frame.f_code.co_name, _module(frame)
        known = [text for key, text in LIBRARIES.items() if key == name or module.startswith(key)]
        cause = known[0] if known else cause
    if _doing(asking) == "store" and _module(asking).startswith("tinygrad_edu."):
        cause = WRITE
    return TypeError(f"{what} would lose this Tensor's gradient: {cause}")


def check_swap(asking: FrameType) -> None:
    """NumPy's shuffle swaps the rows of anything but an array in a way that duplicates views."""
    if _doing(_up_to_the_user(asking)[-1]) == "shuffle":
        raise TypeError(
            "shuffle would repeat some rows of a Tensor and lose others: write "
            "t = t[np.random.permutation(len(t))]"
        )


def _up_to_the_user(frame: FrameType) -> list[FrameType]:
    """The running functions, from `frame` out through the libraries to the user's own."""
    frames = [frame]
    while frame.f_back is not None and _module(frame).partition(".")[0] in PASSING_THROUGH:
        frames.append(frame := frame.f_back)
    return frames


def _module(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "")


def _doing(frame: FrameType) -> str:
    """What the running line is doing: "store" for `a[i] = ...`, or the name of what it calls."""
    opname = dis.opname[frame.f_code.co_code[frame.f_lasti]]
    if opname in ("STORE_SUBSCR", "STORE_SLICE"):
        return "store"
    *earlier, now = [x for x in dis.get_instructions(frame.f_code) if x.offset <= frame.f_lasti]
    # In `a.b(c.d)`, the name that is called is the last whose text starts where the call's does.
    start = lambda x: (x.positions.lineno, x.positions.col_offset)
    names = [x.argval for x in earlier if start(x) == start(now) and x.opname.startswith("LOAD_")]
    return str(names[-1]) if names else ""
