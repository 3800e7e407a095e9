"""Reading the files that users bring, and saying what is wrong with them."""
