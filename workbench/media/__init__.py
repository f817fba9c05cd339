"""Audio, images and decks."""
