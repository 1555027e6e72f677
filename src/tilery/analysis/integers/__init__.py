"""What is known of integer expressions: their linear forms and their bounds."""
