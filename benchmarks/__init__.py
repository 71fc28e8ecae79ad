"""The library beside its peers. Install the `bench` extra, then run `python -m benchmarks`."""
