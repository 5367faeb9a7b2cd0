"""What the HDF5 layouts share."""

NEEDS = {"h5py": "hdf5"}
