"""Print the benchmark as Markdown: all of it, or some parts, as in `python -m benchmarks 1 6`."""

import argparse
import gc
import importlib
import sys

from .report import machine

# A module is imported only if it is wanted, because the peers take seconds to load.
PARTS = {
    "1": "gradients.small_eager",
    "2": "gradients.small_compiled",
    "3": "gradients.large_linear",
    "4": "gradients.large_softmax",
    "5": "epochs.five_epochs",
    "6": "fits.fits",
    "7": "startup.new_process",
    "8": "gradients.large_eager",
    "memory": "scaling.memory",
    "growth": "scaling.growth",
    "derivatives": "interfaces.derivatives",
    "models": "interfaces.models",
    "optimizers": "optimizers.optimizers",
    "teaching": "interfaces.teaching",
    "scalars": "coursework.scalars",
    "functions": "coursework.functions",
    "writes": "coursework.writes",
    "checkers": "checkers.checkers",
}
GROUPS = {"other": ["derivatives", "models", "optimizers", "teaching"]}


def main() -> None:
    names = ", ".join([*PARTS, *GROUPS])
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {names}")
    asked = parser.parse_args().parts
    parts = [part for name in asked or PARTS for part in GROUPS.get(name, [name])]
    if unknown := [part for part in parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}: choose from {names}")

    sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
    print(machine(" ".join([parser.prog, *asked])))
    for part in parts:
        module, function = PARTS[part].split(".")
        run = getattr(importlib.import_module(f"{__package__}.{module}"), function)
        # Otherwise every full collection walks the peers' modules, at each contestant's cost.
        gc.collect()
        gc.freeze()
        run()


if __name__ == "__main__":
    main()
