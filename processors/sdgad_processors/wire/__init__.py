"""What passes between the roles, and its bytes."""
