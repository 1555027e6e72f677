"""Back ends turn IR into code for a machine."""
