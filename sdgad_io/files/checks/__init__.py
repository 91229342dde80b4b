"""What only a whole column shows: damage by spreadsheets, date order, shared ids."""
