"""Opening a model, keeping its bytes so that it can be loaded again, and saving it."""
