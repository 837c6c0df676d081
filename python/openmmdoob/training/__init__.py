"""Training: from a transition problem to its channels, their Gaussians and their guide.

`pipeline.train_model` is the entry point.
"""
