"""What implications, lookups and one-hot groups share. Each forbids some combinations of cells."""
