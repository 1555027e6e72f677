"""Random numbers, in the very stream that Python would give. See `tilery.runtime.draws`."""
