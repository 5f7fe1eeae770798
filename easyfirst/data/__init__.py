"""Stage 1: users' files become a prepared dataset, and that becomes batches."""
