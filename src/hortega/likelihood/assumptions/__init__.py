"""What is assumed where a model is silent, written as ordinary lines of model text."""
