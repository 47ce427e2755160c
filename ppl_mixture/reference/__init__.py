"""The models declared in PyMC, and their reference fits."""

from pytensor import config

# By default PyTensor leaves some hundred files of generated source in the temporary folder, at every run.
config.generated_src_dir = config.generated_src_dir or str(config.compiledir / "generated")
