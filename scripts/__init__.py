"""Scripts that build the shipped graphs, weights and demo corpus. They import only `sobervoice` and each other."""
