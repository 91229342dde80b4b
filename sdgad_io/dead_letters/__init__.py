"""Dead letters: reading them, and sending each back into the stream at most once."""
