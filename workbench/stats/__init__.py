"""Pure numerics on arrays and frames."""
