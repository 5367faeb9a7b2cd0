"""Reading old code, without running it, for the lines to change and the patch that changes them."""
