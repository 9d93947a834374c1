"""Reading demonstration files. Imports no torch."""

import os

# Many clusters' file systems refuse locks, and these files are only read. HDF5 looks at this when h5py is imported.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
