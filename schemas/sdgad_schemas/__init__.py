"""Messages, the input mapping and settings: what users build on."""
