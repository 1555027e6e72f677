"""Answers the questions about the IR that several passes ask. Nothing here changes the IR."""
