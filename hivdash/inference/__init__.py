"""Information from readings: posteriors, EKLD, MCMC and Fisher matrices."""
