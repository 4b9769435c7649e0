"""How a response depends on the latent log-odds. A likelihood knows nothing of stimuli or of the GP."""
