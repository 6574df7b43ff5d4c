"""The bundled models: each is its settings and its network."""
