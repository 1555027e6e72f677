"""Libraries expect to import this layer everywhere. Tilery's own pool serves in its place."""
