"""The values, variables and control flow from which the rest of the frontend is built."""
