"""The user's text: source code, its names and their liveness, and saved schedules."""
