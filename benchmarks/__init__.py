"""A regular package, or the `benchmarks` that pyarrow 17 installs would be imported in its place."""
