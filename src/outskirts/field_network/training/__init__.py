"""Training the field network. `model`, `loss` and `adapt` need PyTorch; import them late."""
