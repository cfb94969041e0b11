"""A model's inputs and outputs by name: in files, or made up."""


class UsageError(ValueError):
    """An argument, or a file other than the model, cannot be used."""
