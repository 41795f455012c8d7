"""A model rearranged for solving: its definitions in order, its switches and its slopes."""
