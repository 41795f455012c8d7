"""The model language, and the model that it describes."""
