"""`str` and `bytes`: their operators, their methods, and conversions to and from them."""
