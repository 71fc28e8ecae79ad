"""Habits from PyTorch. Each one either works or says what to write instead.

Most are answered with NumPy's spelling and not imitated, because the two libraries differ in ways
that an imitation would hide: `max(dim=1)` returns a pair there, and `std()` divides by n - 1.
"""

from typing import Any, NoReturn

INSTEAD = {
    "view": "write t.reshape(...)",
    "view_as": "write t.reshape(other.shape)",
    "unsqueeze": "write np.expand_dims(t, axis)",
    "permute": "write t.transpose(...)",
    "t": "write t.T",
    "expand expand_as": "write np.broadcast_to(t, shape)",
    "gather": "write np.take_along_axis(t, indices, axis)",
    "masked_fill": "write np.where(mask, value, t)",
    "mm mv bmm": "write a @ b",
    "clamp": "write t.clip(low, high)",
    "eq": "write a == b",
    "flat": "write t.ravel()",
    "dim": "write t.ndim",
    "numel": "write t.size",
    "float double": "write t.astype(float)",
    "long int": "write t.astype(int)",
    "bool": "write t.astype(bool)",
    "type": "write t.astype(dtype)",
    "to": "write t.astype(dtype) to convert; there are no devices to move to",
    "cpu cuda device": "leave it out, since everything runs on the CPU",
    "contiguous": "leave it out, since reshape takes any layout",
    "clone": "write t.copy(), or t.detach() to leave the graph",
    "requires_grad_": "write t.requires_grad = True",
    "retain_grad": "leave it out, since inner nodes keep their .grad",
    "grad_fn": "write print(tg.explain(t)) to see how it was made",
    "detach_": "write t = t.detach()",
    "zero_ fill_ copy_": "write w.data[...] = values",
    "add_ sub_ mul_ div_": "write w += ..., w -= ..., w *= ... or w /= ...",
    "clamp_": "write w.data = w.data.clip(low, high)",
}

MISSING = {
    "from_numpy": "write tg.Tensor(array)",
    "cat": "write np.concatenate",
    "nn": "there are no layers: write X @ w + b, and take losses from tg.losses",
    **dict.fromkeys(
        ["zeros", "ones", "randn", "rand", "arange", "linspace", "manual_seed"],
        "make the array with NumPy, as in tg.Tensor(np.zeros(3), requires_grad=True)",
    ),
}


class Absent:
    """An attribute that is missing, with advice. `__getattr__` would slow every other attribute."""

    def __init__(self, message: str) -> None:
        self.message = message

    def __get__(self, instance: Any, owner: Any = None) -> NoReturn:
        raise AttributeError(self.message)


class Advice:
    """Gives a Tensor an answer for each name in `INSTEAD`."""

    __slots__ = ()

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if type(vars(Advice).get(name)) is not Absent]


for names, cure in INSTEAD.items():
    for name in names.split():
        setattr(Advice, name, Absent(f"a Tensor has NumPy's methods, and no .{name}: {cure}"))


def refuse_tensor_options(options: dict[str, Any]) -> NoReturn:
    cure = "its keywords are requires_grad and name"
    if "dtype" in options:
        cure = "it keeps its data's precision, so write tg.Tensor(np.array(data, np.float32))"
    raise TypeError(f"a Tensor takes no {', '.join(options)}: {cure}")


def refuse_backward_options(options: dict[str, Any]) -> NoReturn:
    raise TypeError(
        f"backward() takes no {', '.join(options)}: leave it out. A graph can always be walked "
        "again, and tg.grad(tg.grad(f)) or tg.hessian(f) gives second derivatives"
    )


class Size(int):
    """`t.size`, which is a number as in NumPy."""

    def __call__(self, *axis: Any, **options: Any) -> NoReturn:
        raise TypeError("t.size is the number of elements: write t.shape or t.shape[axis]")
