"""The path model: the Gaussian mixture, its marginals and its guide. Data and equations only."""
