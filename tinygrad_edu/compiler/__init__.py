"""The compiler: record a function once, simplify the record, and write it out as code.

`graph` records, `rewrites` simplifies and `emit` writes NumPy source, in the `spelling` that `show`
shares; `program` joins them. `stable` swaps textbook formulas for safe ones. `rows` and `blocks`
split large data among the `cores`, and `fused/` is the Numba back end. None of them knows a
derivative: those come from the ops' own rules.
"""
