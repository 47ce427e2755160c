from .prepare.defaults import with_defaults as with_defaults
from .reference.any_model import fit_model as fit_model
from .reference.mixture.declaration import pymc_model as pymc_model
from .reference.mixture.nuts_fit import nuts as nuts
from .spec.errors import InputError as InputError
from .spec.mixture import Mixture as Mixture
from .spec.trees import record_of as record_of
