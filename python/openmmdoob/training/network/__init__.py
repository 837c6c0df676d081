"""The network of the paper and its training by Adam. These modules import torch."""
