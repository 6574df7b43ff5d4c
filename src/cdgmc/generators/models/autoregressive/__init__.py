"""The default generator: it draws each column in turn, inside the values that the rules allow."""
