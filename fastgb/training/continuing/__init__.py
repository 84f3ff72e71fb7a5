"""Adding trees to an earlier model, as `init_model` asks."""
