"""What flat HDF5, npz and CSV share: a row for each step, with all episodes one after the other."""
