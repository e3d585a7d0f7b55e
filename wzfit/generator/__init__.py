"""Points of phase space, weighted and unweighted."""
