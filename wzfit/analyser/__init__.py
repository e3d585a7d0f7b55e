"""Per-event integrals, the normalisation, and their expansion in the parameters."""
