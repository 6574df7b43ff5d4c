"""Tell which columns name a person or a row, and make fresh values for them."""
