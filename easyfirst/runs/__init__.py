"""One run: building its model and curriculum, its folder, checkpoints, decoding and scores."""
