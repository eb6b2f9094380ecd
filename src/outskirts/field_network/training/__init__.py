"""Training the field network. `model`, `loss` and `descent` need PyTorch; import them late."""
