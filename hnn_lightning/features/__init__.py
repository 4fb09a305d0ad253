"""Extract point descriptors from images. See docs/features.md."""
