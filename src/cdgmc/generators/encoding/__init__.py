"""Between a table's values and a network's inputs."""
