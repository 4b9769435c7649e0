"""The Gaussian process: its prior, the Gaussian-site engine, and the ensemble of likelihoods."""
