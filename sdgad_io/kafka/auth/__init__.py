"""TLS, SASL and OAuth, and what a broker's refusal means."""
