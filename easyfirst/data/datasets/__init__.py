"""One module for each kind of dataset: its reader, its options and its addresses. sources.py registers them."""
