"""Each subject's named statements, beside the functions that send them."""
