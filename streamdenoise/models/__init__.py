"""The networks, their shipped weights, and loading."""
