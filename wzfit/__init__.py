"""Matrix-element fits of the W mass, width and triple gauge couplings."""
