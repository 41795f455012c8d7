"""The methods that take one step, behind one interface."""
