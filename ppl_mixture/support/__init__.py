"""What every package needs: errors, seeds, progress, cores, Numba's settings, and arrays as a DataTree."""
