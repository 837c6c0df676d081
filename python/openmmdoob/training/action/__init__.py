"""The action that training minimizes, and its quadrature."""
