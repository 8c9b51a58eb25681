"""A package's files, the outside files that it reaches, and what they need of CUDA."""
