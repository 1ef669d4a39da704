"""How a model describes, fills and shares its parameters."""
