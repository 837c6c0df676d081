"""The immutable transition problem and its constructors."""
