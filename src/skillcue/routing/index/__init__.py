"""The search index: terms and embeddings for each skill, and its files on disk."""
