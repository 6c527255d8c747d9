"""Everything that needs PyMC or PyTensor."""
