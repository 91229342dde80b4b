"""What a user's values mean. Files and topics share this, so they cannot disagree."""
