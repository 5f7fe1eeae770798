"""Stage 4: many runs. Table specs become plans, workers run them, and their stored scores become verdicts."""
