"""What is written from a plan: PyTorch source, and its explanation."""
