from .mixture.density import log_posterior as log_posterior
from .mixture.em_fit import em as em
from .mixture.gibbs_sampler import gibbs as gibbs
from .mixture.metropolis_sampler import metropolis as metropolis
