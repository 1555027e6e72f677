"""The intermediate representation: an immutable, typed, structured tree."""
