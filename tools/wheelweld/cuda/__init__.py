"""What wheelweld knows of CUDA: toolkits, libraries and the bindings."""
