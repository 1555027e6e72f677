"""The polyhedral model of loop nests: what they touch, what depends on what, and legal orders."""
