"""The progress bar of a long run."""

import importlib.util
import math
import sys
import time
from typing import Any

from ..errors import require

PATIENCE = 2.0  # seconds before "auto" shows a bar


class ProgressBar:
    def __init__(self, wanted: bool | str, total: int | None) -> None:
        self.total = total
        self.bar: Any = None
        self.is_optional = wanted == "auto"
        self.due = time.monotonic() + (PATIENCE if self.is_optional else 0 if wanted else math.inf)

    def show(self, steps: int, loss: float) -> None:
        if self.bar is not None:
            self.bar.set_postfix_str(f"loss {loss:.6g}", refresh=False)
            self.bar.update(steps - self.bar.n)
        elif time.monotonic() >= self.due:
            self.due = math.inf
            in_notebook = "ipykernel" in sys.modules  # which shows stderr in red, like an error
            is_watched = in_notebook or (sys.stderr and sys.stderr.isatty())
            if not self.is_optional or (is_watched and importlib.util.find_spec("tqdm")):
                tqdm, file = require("tqdm", "plot").tqdm, sys.stdout if in_notebook else sys.stderr
                self.bar = tqdm(total=self.total, initial=steps, unit="step", file=file)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.total = self.total and self.bar.n  # a run that ends early has not broken off
            self.bar.close()
