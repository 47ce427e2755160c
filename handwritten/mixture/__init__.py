"""The Gaussian mixture, by hand."""
