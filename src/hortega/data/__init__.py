"""Tables in, observations out."""
