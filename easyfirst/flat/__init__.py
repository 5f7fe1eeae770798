"""The top-level files: links in a checkout, and copies in the wheel. The project imports them by these names."""
