"""Tables, pages, progress bars and logs."""
