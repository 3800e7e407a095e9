"""What a model is validated on, in batches of varied shapes."""
