"""What `jit` does with a function that does not compile whole. See docs/contributor/fallback.md."""
