"""What every trained model shares: layers, optimizers, the training loop and model files."""
