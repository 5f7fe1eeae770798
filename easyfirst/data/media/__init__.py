"""Raw images and videos become features."""
